"""The Dask cluster that a job runs on: finding or starting it, and learning what hardware it has."""
