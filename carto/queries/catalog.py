"""All the queries in this folder."""

import pkgutil
from importlib import import_module
from typing import Any

import carto.queries
from carto.queries.query import Query


def all_queries() -> list[Query[Any, Any]]:
    found = pkgutil.walk_packages(carto.queries.__path__, "carto.queries.")
    values = (value for module in found for value in vars(import_module(module.name)).values())
    return list(dict.fromkeys(value for value in values if isinstance(value, Query)))
