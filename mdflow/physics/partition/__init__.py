"""Dividing a frame's work into partitions (tiles, molecule chunks and the mesh), and adding up their sums."""
