"""Choosing the most compact hosts for a job."""
