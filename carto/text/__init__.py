"""Answers as plain text for people, the same in a terminal and from curl."""
