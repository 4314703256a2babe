// What every kernel with an energy reads, and where it leaves its sums for each atom or pair of groups.

#include "box.cuh"
#include "fixed_point.cuh"
#include "ledger.cuh"
#include "tally.cuh"

// Mirrored in batch.py.
struct Batch {
    const Vec* positions;       // (frame, atom)
    const Box* boxes;
    Fixed<3>* forces;           // (frame, atom), if FORCES
    Fixed<COMPONENTS>* shares;  // (frame, atom), if PER_ATOM
    Ledger ledger;              // for work with groups
    int frames, atoms;

    __device__ int64 index(int frame, int atom) const { return int64(frame) * atoms + atom; }

    __device__ Vec position(int frame, int atom) const { return positions[index(frame, atom)]; }

    __device__ void add_force(int frame, int atom, Vec force) const {
        const real components[] = {force.x, force.y, force.z};
        if constexpr (FORCES) forces[index(frame, atom)].add(components);
    }
};
