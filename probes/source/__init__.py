"""Where the probes read from. Every read of a machine goes through a Source."""
