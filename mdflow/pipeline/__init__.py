"""The evaluation of frames on one device, without Dask. `pipeline.py` is the place to start reading."""
