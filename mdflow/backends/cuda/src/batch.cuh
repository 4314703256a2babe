// What every kernel with an energy reads, and where it leaves its sums.

#include "box.cuh"
#include "fixed_point.cuh"

// The energy, then the virial's xx, xy, xz, yy, yz and zz.
constexpr int COMPONENTS = VIRIAL ? 7 : 1;

// Mirrored in batch.py.
struct Batch {
    const Vec* positions;  // (frame, atom)
    const Box* boxes;
    FixedForce* forces;    // (frame, atom)
    int atoms;

    __device__ Vec position(int frame, int atom) const { return positions[int64(frame) * atoms + atom]; }

    __device__ void add_force(int frame, int atom, Vec force) const { forces[int64(frame) * atoms + atom].add(force); }
};

// One thread's share of a frame's energy and virial.
template <class T>
struct Tally {
    T sums[COMPONENTS] = {};

    __device__ void add_energy(real energy) { sums[0] += energy; }

    // Only the upper triangle: the virial of a whole interaction is symmetric.
    __device__ void add_virial(Vec arm, Vec force) {
        if constexpr (VIRIAL) {
            sums[1] += arm.x * force.x;
            sums[2] += arm.x * force.y;
            sums[3] += arm.x * force.z;
            sums[4] += arm.y * force.y;
            sums[5] += arm.y * force.z;
            sums[6] += arm.z * force.z;
        }
    }

    // Whole warps call this. `partials` is (frame, component, warp), and `add_partials` finishes the sum.
    __device__ void store(double* partials, int frame) const {
        const int warps = gridDim.x * blockDim.x / WARP;
        #pragma unroll
        for (int component = 0; component < COMPONENTS; component++) {
            const double total = warp_sum(double(sums[component]));
            if (lane() == 0) partials[(int64(frame) * COMPONENTS + component) * warps + thread_in_frame() / WARP] = total;
        }
    }
};
