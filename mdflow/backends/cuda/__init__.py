"""The GPU back end: CUDA kernels, compiled and launched through CuPy.

The CUDA sources are in `src/`; start with `vector.cuh` and `batch.cuh`. Most modules here launch the kernels of the
file with the same name there, and do the job of the module with the same name in `cpu/`. `batch.py` launches
`totals.cu`, and `pairs.py` also `sort.cu` and `exclusions.cu`.

Kernels and options are named by strings, and structs are passed by the position of their fields, so a change to either
must be made on both sides.
"""
