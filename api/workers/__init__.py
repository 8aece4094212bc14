"""Threads and processes that do long work, so that the event loop stays free."""
