// Finish the sums that the other kernels leave.

#include "batch.cuh"

// A block for each component of each frame. The order of addition depends only on the number of partial sums.
extern "C" __global__ void add_partials(const double* partials, int count, double* energy, int terms, int term,
                                        double* virial) {
    __shared__ double of_warp[WARP];
    const int component = blockIdx.x, frame = blockIdx.y;
    const double* own = partials + (int64(frame) * gridDim.x + component) * count;
    double total = 0;
    for (int index = threadIdx.x; index < count; index += blockDim.x) total += own[index];
    total = warp_sum(total);
    if (lane() == 0) of_warp[threadIdx.x / WARP] = total;
    __syncthreads();
    if (threadIdx.x != 0) return;
    for (int warp = 1; warp < blockDim.x / WARP; warp++) total += of_warp[warp];

    if (component == 0 && energy) energy[frame * terms + term] += total;
    for (int entry = 0; entry < 9; entry++) {
        if (component_of(entry) == component) virial[frame * 9 + entry] += total;
    }
}

// A thread for each number.
extern "C" __global__ void add_forces(Batch batch, double* forces) {
    const int atom = thread_in_frame() / 3, axis = thread_in_frame() % 3;
    if (atom >= batch.atoms) return;
    const int64 index = batch.index(blockIdx.y, atom);
    forces[3 * index + axis] += batch.forces[index][axis];
}

// A thread for each entry of the virials, or else for each atom.
extern "C" __global__ void add_shares(Batch batch, double* energies, double* virials) {
    constexpr int ENTRIES = VIRIAL ? 9 : 1;
    const int atom = thread_in_frame() / ENTRIES, entry = thread_in_frame() % ENTRIES;
    if (atom >= batch.atoms) return;
    const int64 index = batch.index(blockIdx.y, atom);
    if (entry == 0) energies[index] += batch.shares[index][0];
    if constexpr (VIRIAL) virials[9 * index + entry] += batch.shares[index][component_of(entry)];
}

// A thread for each entry of the matrix.
extern "C" __global__ void add_entries(Batch batch, double* matrix) {
    const int count = batch.ledger.rows * batch.ledger.columns;
    if (thread_in_frame() >= count) return;
    const int64 index = int64(blockIdx.y) * count + thread_in_frame();
    matrix[index] += batch.ledger.entries[index].value(Ledger::LIMIT);
}
