"""Files of traffic between ranks, and plans and mappings as launchers take them."""
