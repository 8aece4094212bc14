"""What only a running machine can tell. Each library is imported when it is first needed."""
