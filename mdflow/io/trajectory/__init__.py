"""Trajectory files: `index` finds the frames, and `read` decodes any of them."""
