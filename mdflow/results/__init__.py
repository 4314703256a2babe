"""What is done with a finished store."""
