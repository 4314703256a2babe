"""The planning of a job, which checks a workflow against its input files and makes a `Job`. Start at `job.py`."""
