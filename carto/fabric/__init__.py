"""The network between hosts: one Fabric interface, with switched fabrics and tori behind it."""
