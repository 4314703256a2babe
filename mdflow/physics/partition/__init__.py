"""The division of a frame's work into tiles, molecule chunks and the mesh, and the addition of their sums."""
