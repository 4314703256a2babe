"""The Zarr store: create, resume, extend or replace it, write chunks to it, and read it."""
