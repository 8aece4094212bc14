"""Files that describe the network between hosts."""
