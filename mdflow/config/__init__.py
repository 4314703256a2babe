"""The user's workflow file and run options, which are checked before any input file is opened."""
