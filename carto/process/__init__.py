"""MPI's process topologies and TopoManager's tori as plain values, and their rank arithmetic."""
