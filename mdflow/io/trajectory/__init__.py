"""Trajectory readers: `index.py` finds where the frames are in their files, and `read.py` decodes them.

Each format declares a `Format` in a module of its own, and `formats.py` lists them. A trajectory may consist of several
files, called parts. A frame's location is a record of the dtype `mdflow.model.frames.LOCATION`: its file, byte
range, step and time.
"""
