"""One file or folder for each file format, by what it describes."""
