"""carto beside its peers, in one run. Each `bench_*.py` has a `run` that yields figures."""
