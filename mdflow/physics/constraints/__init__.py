"""Constraints, and what they and the motion of the atoms add to the pressure."""
