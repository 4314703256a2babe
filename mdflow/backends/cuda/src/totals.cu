// Finish the sums that the other kernels leave.

#include "batch.cuh"

// A block for each component of each frame. The order of addition depends only on the number of partial sums.
extern "C" __global__ void add_partials(const double* partials, int count, double* energy, int terms, int term,
                                        double* virial) {
    __shared__ double of_warp[WARP];
    const int component = blockIdx.x, frame = blockIdx.y;
    const double* own = partials + (int64(frame) * COMPONENTS + component) * count;
    double total = 0;
    for (int index = threadIdx.x; index < count; index += blockDim.x) total += own[index];
    total = warp_sum(total);
    if (lane() == 0) of_warp[threadIdx.x / WARP] = total;
    __syncthreads();
    if (threadIdx.x != 0) return;
    for (int warp = 1; warp < blockDim.x / WARP; warp++) total += of_warp[warp];

    if (component == 0) {
        energy[frame * terms + term] += total;
        return;
    }
    const int i = (component > 3) + (component > 5), j = component - 1 - i * (5 - i) / 2;
    virial[frame * 9 + i * 3 + j] += total;
    if (i != j) virial[frame * 9 + j * 3 + i] += total;
}

extern "C" __global__ void add_forces(Batch batch, Exact* forces) {
    if (thread_in_frame() >= batch.atoms) return;
    const int64 index = int64(blockIdx.y) * batch.atoms + thread_in_frame();
    forces[index] += batch.forces[index].value();
}
