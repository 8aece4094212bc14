"""Headless Chromium."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

QUIET = ["background-networking", "component-update", "sync", "quic"]


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{feature}" for feature in QUIET)]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
