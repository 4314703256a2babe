// A sum of energies and virials, and its reduction from threads to warps.

#include "vector.cuh"

// The energy, then the virial's xx, xy, xz, yy, yz and zz. A frame's sums may leave the virial out.
inline constexpr int ALL_COMPONENTS = 7;
inline constexpr int COMPONENTS = VIRIAL ? ALL_COMPONENTS : 1;

// Returns the component that holds the virial's entry 3 i + j.
__device__ inline int component_of(int entry) {
    const int i = min(entry / 3, entry % 3), j = max(entry / 3, entry % 3);
    return 1 + j + i * (5 - i) / 2;
}

template <class T>
struct EnergyVirial {
    T sums[ALL_COMPONENTS] = {};

    __device__ void add_energy(real energy) { sums[0] += energy; }

    // Adds the outer product's upper triangle, which is enough: the virial of a whole interaction is symmetric.
    template <class Other>
    __device__ void add_virial(Vector<Other> arm, Vector<Other> force) {
        sums[1] += arm.x * force.x;
        sums[2] += arm.x * force.y;
        sums[3] += arm.x * force.z;
        sums[4] += arm.y * force.y;
        sums[5] += arm.y * force.z;
        sums[6] += arm.z * force.z;
    }

    // Adds the virial of a central force, which is `scale` times `arm`, if it `counts`. Its trace takes the place of
    // zz, which saves an instruction, so `replace_trace` must follow the last addition.
    __device__ void add_virial_with_trace(Vec arm, real length2, real scale, bool counts) {
        const real along_x = scale * arm.x, along_y = scale * arm.y;
        if (!counts) return;
        sums[1] += along_x * arm.x;
        sums[2] += along_x * arm.y;
        sums[3] += along_x * arm.z;
        sums[4] += along_y * arm.y;
        sums[5] += along_y * arm.z;
        sums[6] += scale * length2;
    }

    __device__ void replace_trace() { sums[6] -= sums[1] + sums[4]; }

    __device__ void add(const EnergyVirial<real>& other) {
        #pragma unroll
        for (int component = 0; component < ALL_COMPONENTS; component++) sums[component] += other.sums[component];
    }

    __device__ EnergyVirial scaled(T fraction) const {
        EnergyVirial result;
        #pragma unroll
        for (int component = 0; component < ALL_COMPONENTS; component++) {
            result.sums[component] = fraction * sums[component];
        }
        return result;
    }

    // Writes the warp's total to `partials`, which is (frame, component, warp). `add_partials` in totals.cu finishes
    // the sum. Whole warps call this.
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

// The energy and virial of one interaction or one atom, in working precision.
using Contribution = EnergyVirial<real>;

// The arrays for the warps' partial sums of a pass over pairs: the first term's energy with the whole virial, and any
// second term's energy.
struct Partials {
    double *first, *second;

    // Whole warps call this.
    __device__ void store(EnergyVirial<double> of_first, EnergyVirial<double> of_second, int frame) const {
        of_first.store(first, frame);
        if (second) of_second.store<1>(second, frame);
    }
};
