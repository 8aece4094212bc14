"""Sharing a host between jobs: the parts that one could get, and which hosts have each free."""
