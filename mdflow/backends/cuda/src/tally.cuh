// An energy and a virial, and the way from threads' tallies to a frame's.

#include "vector.cuh"

// The energy, then the virial's xx, xy, xz, yy, yz and zz. A frame's sums may leave the virial out.
inline constexpr int ALL_COMPONENTS = 7;
inline constexpr int COMPONENTS = VIRIAL ? ALL_COMPONENTS : 1;

// The component that holds the virial's entry 3 i + j.
__device__ inline int component_of(int entry) {
    const int i = min(entry / 3, entry % 3), j = max(entry / 3, entry % 3);
    return 1 + j + i * (5 - i) / 2;
}

template <class T>
struct Tally {
    T sums[ALL_COMPONENTS] = {};

    __device__ void add_energy(real energy) { sums[0] += energy; }

    // Only the upper triangle: the virial of a whole interaction is symmetric.
    template <class Other>
    __device__ void add_virial(Vector<Other> arm, Vector<Other> force) {
        sums[1] += arm.x * force.x;
        sums[2] += arm.x * force.y;
        sums[3] += arm.x * force.z;
        sums[4] += arm.y * force.y;
        sums[5] += arm.y * force.z;
        sums[6] += arm.z * force.z;
    }

    __device__ void add(const Tally<real>& other) {
        #pragma unroll
        for (int component = 0; component < ALL_COMPONENTS; component++) sums[component] += other.sums[component];
    }

    __device__ Tally part(T fraction) const {
        Tally part;
        #pragma unroll
        for (int component = 0; component < ALL_COMPONENTS; component++) part.sums[component] = fraction * sums[component];
        return part;
    }

    // Whole warps call this. `partials` is (frame, component, warp), and `add_partials` finishes the sum.
    template <int COUNT = COMPONENTS>
    __device__ void store(double* partials, int frame) const {
        const int warps = gridDim.x * blockDim.x / WARP;
        #pragma unroll
        for (int component = 0; component < COUNT; component++) {
            const double total = warp_sum(double(sums[component]));
            if (lane() == 0) partials[(int64(frame) * COUNT + component) * warps + thread_in_frame() / WARP] = total;
        }
    }
};

// What one interaction, or one atom, counts for.
using Share = Tally<real>;
