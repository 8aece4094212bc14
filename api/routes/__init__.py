"""The routes: queries, events, metrics and the page."""
