"""The weighted graph and its queries, shared by hosts and fabrics."""
