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

// Adds `value(index, column)` to the block's THREADS rows of `table`, which is (frame, atom, WIDTH). Neighbouring
// threads take neighbouring numbers. All loads come before the stores, so that they wait for the memory together.
template <int WIDTH, class Value>
__device__ void add_to_rows(const Batch& batch, double* table, Value value) {
    const int first_atom = blockIdx.x * THREADS, numbers = min(THREADS, batch.atoms - first_atom) * WIDTH;
    const int64 first = batch.index(blockIdx.y, first_atom);
    double totals[WIDTH];
    #pragma unroll
    for (int round = 0; round < WIDTH; round++) {
        const int number = min(round * THREADS + int(threadIdx.x), numbers - 1);
        totals[round] = table[first * WIDTH + number] + value(first + number / WIDTH, number % WIDTH);
    }
    #pragma unroll
    for (int round = 0; round < WIDTH; round++) {
        const int number = round * THREADS + threadIdx.x;
        if (number < numbers) table[first * WIDTH + number] = totals[round];
    }
}

// Adds the fixed-point forces. A block takes THREADS atoms.
extern "C" __global__ void add_forces(Batch batch, double* forces) {
    add_to_rows<3>(batch, forces, [&](int64 index, int axis) { return batch.forces[index][axis]; });
}

// Adds the fixed-point per-atom shares. A block takes THREADS atoms.
extern "C" __global__ void add_shares(Batch batch, double* energies, double* virials) {
    const auto virial = [&](int64 index, int entry) { return batch.shares[index][component_of(entry)]; };
    if constexpr (VIRIAL) add_to_rows<9>(batch, virials, virial);
    add_to_rows<1>(batch, energies, [&](int64 index, int) { return batch.shares[index][0]; });
}

// Adds the energies between groups. A thread takes one entry of the matrix.
extern "C" __global__ void add_group_matrix(Batch batch, double* matrix) {
    const int count = batch.group_matrix.rows * batch.group_matrix.columns;
    if (thread_in_frame() >= count) return;
    const int64 index = int64(blockIdx.y) * count + thread_in_frame();
    matrix[index] += batch.group_matrix.entries[index].value(GroupMatrix::LIMIT);
}
