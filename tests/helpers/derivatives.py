"""Checks of forces against finite differences, and of the virial against finite strain."""

import numpy as np

STEP = 1e-6
# Central differences lose the energy's rounding over STEP, and truncate by STEP^2 times the third derivative. Both
# stay below this fraction of the largest force or virial.
TOLERANCE = 1e-6


def check_forces(evaluate, positions, box, atoms=None):
    """Check the forces on `atoms`, or on all atoms, against central differences of the energy."""
    atoms = np.arange(len(positions)) if atoms is None else np.asarray(atoms)
    moves = STEP * np.eye(positions.size).reshape(-1, 3, *positions.shape)[atoms].reshape(-1, *positions.shape)
    forces = evaluate(positions[None], box).forces[0]
    ahead, behind = (evaluate(positions + sign * moves, box).energy for sign in (1, -1))
    slopes = (ahead - behind).sum(axis=1).reshape(-1, 3) / (2 * STEP)
    assert np.abs(forces).max() > 0
    np.testing.assert_allclose(forces[atoms], -slopes, rtol=0, atol=TOLERANCE * np.abs(forces).max())


def check_virial(evaluate, positions, box):
    """Check the virial against the six strains that keep the box lower triangular. Symmetry gives the rest."""
    rows, columns = np.tril_indices(3)
    strains = STEP * np.eye(9).reshape(3, 3, 3, 3)[rows, columns]
    virial = evaluate(positions[None], box).virial[0]
    ahead, behind = (
        evaluate(positions @ maps, box @ maps).energy for maps in (np.eye(3) + strains, np.eye(3) - strains)
    )
    slopes = (ahead - behind).sum(axis=1) / (2 * STEP)
    assert np.abs(virial).max() > 0
    for half in (virial, virial.T):
        np.testing.assert_allclose(half[rows, columns], -slopes, rtol=0, atol=TOLERANCE * np.abs(virial).max())


def check_derivatives(evaluate, positions, box, atoms=None):
    """Check both the forces and the virial of one frame."""
    check_forces(evaluate, positions, box, atoms)
    check_virial(evaluate, positions, box)
