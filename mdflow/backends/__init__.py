"""The compiled loops that array operations cannot express, for the CPU (`cpu/`) and for NVIDIA GPUs (`cuda/`).

`protocol.py` defines what both offer. The other modules here hold the layouts and algorithms that both follow.
"""
