"""Spread a job's chunks over Dask workers. No other layer knows Dask."""
