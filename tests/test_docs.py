"""Runs the `console` and `pycon` examples of the README and docs/.

They run in a scratch folder that holds examples/, beside a server of examples/server.json
that stands in for localhost:8000. In their output, `...` matches anything. carto-src/ stands in
for a clone, and a block that follows "Save this as `NAME`:" is written to that file first.
"""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.serving import running_server
from tests.support.shared import ROOT, needs_programs

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SAVED_FILE = re.compile(r"Save this as `(\S+)`:\n\n```\w+\n(.*?)^```", re.MULTILINE | re.DOTALL)
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text().lower(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings}


def each_page(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def address():
    options = (ROOT / "examples/serve.options").read_text().split()
    with running_server(*options, cwd=ROOT) as (_, url):
        yield url.removeprefix("http://")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "carto-src").symlink_to(ROOT)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")


def run_session(page, address="localhost:8000"):
    session = "".join(blocks(page, "console"))
    for example in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]:
        command, expected = re.split(r"(?<!\\)\n", example, maxsplit=1)
        done = subprocess.run(
            ["bash", "-c", command.replace("localhost:8000", address)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        matches = doctest.OutputChecker().check_output(expected, done.stdout, LOOSELY)
        assert matches, f"$ {command}\n{done.stdout}"


@needs_programs("bash", "curl", "jq")
@each_page("console")
def test_shell_examples(page, address):
    for name, content in SAVED_FILE.findall(page.read_text()):
        Path(name).write_text(content)
    run_session(page, address)


@each_page("pycon")
def test_python_examples(page):
    examples = doctest.DocTestParser().get_doctest(
        "\n".join(blocks(page, "pycon")), {}, page.name, None, 0
    )
    assert doctest.DocTestRunner(optionflags=LOOSELY).run(examples).failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text())
    for link, anchor in links:
        target = page.parent / link if link else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), f"{link}#{anchor}"
