"""The comparison of a store with the energy file that GROMACS wrote."""
