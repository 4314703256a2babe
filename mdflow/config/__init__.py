"""What the user wrote: the workflow file and the options of a run, checked before any input is opened."""
