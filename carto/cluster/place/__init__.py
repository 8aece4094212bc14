"""Placing a job: its hosts, their order, and its share of each."""
