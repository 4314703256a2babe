"""The distribution of a job's chunks over Dask workers. `run.py` is the place to start reading.

The layers below this one do not import Dask.
"""
