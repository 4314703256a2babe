// Forces are summed as integers, whose order does not matter. This file owns their scale and their range.

#include "vector.cuh"

// The range is 2^63 / FORCE_SCALE: 5e11 kJ/mol/nm in mixed precision, and 2e9 in double.
constexpr real FORCE_SCALE = sizeof(real) == 4 ? 1ll << 24 : 1ll << 32;

// Half of the range is left to contributions below LARGE_FORCE, which would need MOST_EXCESS of them on one atom to
// fill it. Larger ones are counted in `excess`, and may fill the other half.
constexpr int MOST_EXCESS = 1 << 16;
constexpr real LARGE_FORCE = real(1ll << 62) / FORCE_SCALE / MOST_EXCESS;

struct FixedForce {
    uint64 x, y, z, excess;

    __device__ void add(Vec force) {
        const real size = fabs(force.x) + fabs(force.y) + fabs(force.z);
        if (size == 0) return;
        if (!(size < LARGE_FORCE)) atomicAdd(&excess, uint64(fmin(size / LARGE_FORCE + 1, real(MOST_EXCESS))));
        atomicAdd(&x, uint64(llrint(force.x * FORCE_SCALE)));
        atomicAdd(&y, uint64(llrint(force.y * FORCE_SCALE)));
        atomicAdd(&z, uint64(llrint(force.z * FORCE_SCALE)));
    }

    __device__ Exact value() const {
        const double unit = excess < MOST_EXCESS ? 1.0 / FORCE_SCALE : nan("");
        return Exact{double(int64(x)), double(int64(y)), double(int64(z))} * unit;
    }
};
