"""The two routes that are not queries: events and metrics."""
