"""One machine: its inventory, the graph built from it, and what can be asked of that graph."""
