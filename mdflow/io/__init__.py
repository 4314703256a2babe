"""Readers of topologies, trajectories, index files and atom selections.

Everything is converted to mdflow's units and conventions here, so other packages need not know an engine's own.
"""
