"""Comparing hosts: what differs, what changed, and what alike hosts share."""
