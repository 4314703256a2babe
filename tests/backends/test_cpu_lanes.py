"""Tests of the CPU's explicit SIMD vectors, for faults that sums over pairs would hide."""

import numba
import numpy as np
import pytest

from mdflow.backends.cpu.lanes import LANES, load, pack, shifted, store


@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_pack_with_every_mask(real):
    @numba.njit
    def drop_zeros(values, out):
        count = 0
        for j in range(0, len(values), LANES):
            count = pack(out, count, load(values, j), load(values, j) != 0)
        return count

    masks = (np.arange(1 << LANES)[:, None] >> np.arange(LANES) & 1).ravel()
    values = (masks * np.arange(1, len(masks) + 1)).astype(real)
    out = np.full(masks.sum() + 2 * LANES, -1, real)
    count = drop_zeros(values, out)
    np.testing.assert_array_equal(out[:count], values[values != 0])
    assert (out[count + LANES :] == -1).all()


def test_a_shift_is_rounded_once():
    values, out = np.linspace(100, 101, LANES, dtype=np.float32), np.empty(LANES, np.float32)
    numba.njit(lambda values, out: store(out, 0, shifted(load(values, 0), -100.1)))(values, out)
    np.testing.assert_array_equal(out, (values.astype(float) - 100.1).astype(np.float32))
