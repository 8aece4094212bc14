"""KUBECONFIG as kubectl reads it: a list of files, which lightkube takes for one path."""

import os
from pathlib import Path
from typing import Any

import yaml
from lightkube import KubeConfig

from carto.errors import BadInput

_SECTIONS = {"clusters": "cluster", "contexts": "context", "users": "user"}
_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


def merged_kubeconfig(paths: str) -> KubeConfig:
    """The first file that sets a name or the current context wins. Missing files are skipped."""
    named = (Path(path).expanduser().absolute() for path in paths.split(os.pathsep) if path)
    files = [file for file in named if file.is_file()]
    if not files:
        raise BadInput(f"KUBECONFIG names no file that exists: {paths}")
    merged: dict[str, Any] = {section: [] for section in _SECTIONS}
    for file in reversed(files):  # of two entries with one name, lightkube keeps the later
        content = yaml.safe_load(file.read_text()) or {}
        if current := content.get("current-context"):
            merged["current-context"] = current
        for section, key in _SECTIONS.items():
            for entry in content.get(section) or ():
                # A relative path starts from the file that holds it.
                values = entry[key]
                values |= {
                    name: str(file.parent / values[name]) for name in _PATHS if values.get(name)
                }
                merged[section].append(entry)
    return KubeConfig.from_dict(merged)
