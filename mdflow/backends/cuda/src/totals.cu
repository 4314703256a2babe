// Kernels that finish the sums that the other kernels leave, and add them to the float64 arrays of `Sums`.

#include "batch.cuh"

// Adds the warps' partial sums to a term's energy and to the virial. A block takes one component of one frame.
// The order of addition depends only on the number of partial sums.
extern "C" __global__ void add_partials(const double* partials, int count, double* energy, int terms, int term,
                                        double* virial) {
    __shared__ double warp_totals[WARP];
    const int component = blockIdx.x, frame = blockIdx.y;
    const double* own = partials + (int64(frame) * gridDim.x + component) * count;
    double total = 0;
    for (int index = threadIdx.x; index < count; index += blockDim.x) total += own[index];
    total = warp_sum(total);
    if (lane() == 0) warp_totals[threadIdx.x / WARP] = total;
    __syncthreads();
    if (threadIdx.x != 0) return;
    for (int warp = 1; warp < blockDim.x / WARP; warp++) total += warp_totals[warp];

    if (component == 0 && energy) energy[frame * terms + term] += total;
    for (int entry = 0; entry < 9; entry++) {
        if (component_of(entry) == component) virial[frame * 9 + entry] += total;
    }
}

// Adds the fixed-point forces. A thread takes one number.
extern "C" __global__ void add_forces(Batch batch, double* forces) {
    const int atom = thread_in_frame() / 3, axis = thread_in_frame() % 3;
    if (atom >= batch.atoms) return;
    const int64 index = batch.index(blockIdx.y, atom);
    forces[3 * index + axis] += batch.forces[index][axis];
}

// Adds the fixed-point per-atom shares. A thread takes one entry of an atom's virial or, without VIRIAL, one atom.
extern "C" __global__ void add_shares(Batch batch, double* energies, double* virials) {
    constexpr int ENTRIES = VIRIAL ? 9 : 1;
    const int atom = thread_in_frame() / ENTRIES, entry = thread_in_frame() % ENTRIES;
    if (atom >= batch.atoms) return;
    const int64 index = batch.index(blockIdx.y, atom);
    if (entry == 0) energies[index] += batch.shares[index][0];
    if constexpr (VIRIAL) virials[9 * index + entry] += batch.shares[index][component_of(entry)];
}

// Adds the energies between groups. A thread takes one entry of the matrix.
extern "C" __global__ void add_group_matrix(Batch batch, double* matrix) {
    const int count = batch.group_matrix.rows * batch.group_matrix.columns;
    if (thread_in_frame() >= count) return;
    const int64 index = int64(blockIdx.y) * count + thread_in_frame();
    matrix[index] += batch.group_matrix.entries[index].value(GroupMatrix::LIMIT);
}
