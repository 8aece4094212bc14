import doctest
import pkgutil
from importlib import import_module

import carto


def test_the_examples_in_docstrings_run():
    names = [
        m.name for m in pkgutil.walk_packages(carto.__path__, "carto.") if "__main__" not in m.name
    ]
    results = [doctest.testmod(import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0
