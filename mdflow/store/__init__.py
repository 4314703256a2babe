"""The Zarr store: create or resume it, write chunks to it, and read it."""
