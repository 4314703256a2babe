"""CUDA kernels, compiled and launched through CuPy. The sources are in `src/`."""
