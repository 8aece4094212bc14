"""Keeping the State true in the background. None of it runs on a request's path."""
