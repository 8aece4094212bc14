"""The topology XML of NCCL and RCCL: their dumps, and cloud vendors' NCCL_TOPO_FILE."""
