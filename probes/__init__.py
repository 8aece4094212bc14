"""Reading a Linux machine, live or captured: one file for each kernel interface."""
