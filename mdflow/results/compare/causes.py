"""The differences from GROMACS that are expected, by name."""

ARITHMETIC, ROUNDING, SUMS, BUFFER = "arithmetic", "XTC rounding", "float32 sums", "pair-list buffer"
TUNING, SOLVER, NET_CHARGE = "PME tuning", "constraint solver", "net charge"
ESTIMATE, INEXACT = "no velocities", "a warning"

EXPLANATIONS = {
    ROUNDING: "the trajectory's rounded positions are not quite those that GROMACS had. That strains stiff bonds and "
    "angles, which raises their energy, and adds noise to the other terms. A TRR gives a tighter check.",
    SUMS: "GROMACS adds energies in float32, which loses digits as a system grows. mdflow adds them in float64.",
    BUFFER: "a run keeps its pair list for many steps, and misses a few pairs that come within the cutoff meanwhile.",
    TUNING: "the .edr has less energy on the mesh and more in real space. mdrun does that on a GPU, where it scales up "
    "the Coulomb cutoff and the grid's spacing unless given -notunepme. Only the sum of the two is physical, so only "
    "that is judged.",
    SOLVER: "a run's LINCS or SHAKE stops before it has converged, and mdflow's solver does not.",
    NET_CHARGE: "mdflow's virial of PME's neutralising background is the strain derivative of its energy, and "
    "GROMACS's is not.",
    ESTIMATE: "mdflow's pressure in such frames is right on average only, and a few frames make no average.",
    INEXACT: "the store warns, below, that its pressure is not this run's.",
}
