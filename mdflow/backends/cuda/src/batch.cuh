// What every kernel with an energy reads, and where it leaves its sums for each atom.

#include "box.cuh"
#include "fixed_point.cuh"
#include "tally.cuh"

// Mirrored in batch.py.
struct Batch {
    const Vec* positions;           // (frame, atom)
    const Box* boxes;
    Fixed<3>* forces;               // (frame, atom), if FORCES
    Fixed<ALL_COMPONENTS>* shares;  // (frame, atom), if PER_ATOM
    int atoms;

    __device__ int64 index(int frame, int atom) const { return int64(frame) * atoms + atom; }

    __device__ Vec position(int frame, int atom) const { return positions[index(frame, atom)]; }

    __device__ void add_force(int frame, int atom, Vec force) const {
        if constexpr (FORCES) {
            Fixed<3>& sum = forces[index(frame, atom)];
            sum.add(0, force.x);
            sum.add(1, force.y);
            sum.add(2, force.z);
        }
    }

    __device__ void add_share(int frame, int atom, const Share& share, real weight) const {
        if constexpr (PER_ATOM) {
            #pragma unroll
            for (int k = 0; k < ALL_COMPONENTS; k++) shares[index(frame, atom)].add(k, weight * share.sums[k]);
        }
    }
};
