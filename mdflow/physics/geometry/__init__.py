"""Periodic boxes and the molecules in them: wrapping, making molecules whole, gathering them, and slabs."""
