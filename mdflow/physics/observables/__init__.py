"""Sums over pairs that are not terms of the force field: group energies and coordination numbers."""
