"""Tasks that keep the State up to date. No request waits for them."""
