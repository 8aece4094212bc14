"""Answering a query: on the event loop, on a thread, or in another process."""
