"""From what a user names, a path or this machine, to a model."""
