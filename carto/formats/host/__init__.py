"""Files that describe one host: those that carto reads, and those that it writes."""
