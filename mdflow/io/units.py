"""Other engines' units, in mdflow's."""

ANGSTROM = 0.1
KCAL = 4.184
