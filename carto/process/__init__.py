"""MPI process topologies, as values: no communicators and no handles."""
