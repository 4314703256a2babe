// The argument that every energy kernel takes: a batch of frames, and the sums for each atom or pair of groups.

#include "box.cuh"
#include "fixed_point.cuh"
#include "group_matrix.cuh"
#include "energy_virial.cuh"

// Mirrored field by field in `Batch.argument` of batch.py.
struct Batch {
    const Vec* positions;           // (frame, atom)
    const Box* boxes;
    FixedSums<3>* forces;           // (frame, atom), if FORCES
    FixedSums<COMPONENTS>* shares;  // (frame, atom), if PER_ATOM
    GroupMatrix group_matrix;       // if energies are summed between groups
    int frames, atoms;

    __device__ int64 index(int frame, int atom) const { return int64(frame) * atoms + atom; }

    __device__ Vec position(int frame, int atom) const { return positions[index(frame, atom)]; }

    __device__ void add_force(int frame, int atom, Vec force) const {
        const real components[] = {force.x, force.y, force.z};
        if constexpr (FORCES) forces[index(frame, atom)].add(components);
    }
};
