"""What lies between hosts: tori by formula, and switch networks as graphs."""
