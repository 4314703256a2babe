"""Periodic boxes, and the molecules in them: wrapping, mending, gathering and slabs."""
