"""Kubernetes as the store of a cluster: each host publishes, and any replica watches."""

from importlib.util import find_spec

from carto.errors import CartoError

if find_spec("lightkube") is None:
    raise CartoError("Kubernetes needs an extra; run pip install 'carto-hw[kubernetes]'")
