"""Numba kernels. A frame is evaluated by one thread, in a fixed order; threads work on different chunks."""
