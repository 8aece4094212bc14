"""Where the tests' inputs are. Other people's data, in ../shared, is read in place."""

import json
import os
import shutil
from pathlib import Path

import pytest

from carto.cpuset import parse_list

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
SHARED = ROOT.parent / "shared"
CORPUS = SHARED / "corpus"
FIXTURES = ROOT / "tests/fixtures"

# CI sets SKIP_NOTHING, so that without the folder these tests fail.
_absent = not CORPUS.is_dir() and not os.environ.get("SKIP_NOTHING")
needs_shared = pytest.mark.skipif(_absent, reason="../shared/corpus is not beside the checkout")


def each_file(folder, pattern="*"):
    """Run a test once for each corpus file, as `path`."""
    paths = sorted((CORPUS / folder).glob(pattern)) or [CORPUS / folder / "missing"]
    parametrize = pytest.mark.parametrize("path", paths, ids=lambda path: path.name)
    return lambda test: needs_shared(parametrize(test))


def hwloc_report(path):
    """What hwloc 2.15 says of a corpus file."""
    return json.loads((CORPUS / "expected" / path.parent.name / f"{path.name}.json").read_text())


def cpu_sets(texts):
    return {parse_list(text) for text in texts}


def needs_programs(*programs):
    """Skip, outside CI, a test that runs these programs from .ci/packages.txt."""
    missing = [
        name for name in programs if not shutil.which(name) and not os.environ.get("SKIP_NOTHING")
    ]
    return pytest.mark.skipif(bool(missing), reason=f"not installed: {', '.join(missing)}")
