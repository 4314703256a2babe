"""The tools that work on a store after a run: averages, plots, reports, exports and the comparison with GROMACS."""
