"""Many hosts at once: their records, what differs among them, and where a job fits."""
