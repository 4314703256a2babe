"""The CPU back end, in Numba. One thread evaluates a frame, in a fixed order; threads work on different chunks."""
