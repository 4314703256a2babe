// Kernels that add atoms' tensors and lines to slabs, and that finish any such sums.
// The option ROWS_PER_BLOCK is the number of atoms or lines that a block takes.

#include "fixed_point.cuh"
#include "slab_sums.cuh"

// A block keeps its own sums of this many slabs in shared memory. Any later slabs are added to directly.
constexpr int SHARED_SLABS = 256;

// Calls `add_row(row, add_own)` for each of the block's rows below `count`. The function
// `add_own(slab, component, value)` adds to a slab's own sum. Whole blocks call this.
template <class AddRow>
__device__ void add_rows(const SlabSums& sums, int count, AddRow add_row) {
    __shared__ unsigned lows[SHARED_SLABS * UPPER], highs[SHARED_SLABS * UPPER];
    constexpr double MAX_SHARED = double(1ll << 62) / SlabSums::SCALE / ROWS_PER_BLOCK;
    const int words = min(sums.slabs, SHARED_SLABS) * UPPER;
    for (int word = threadIdx.x; word < words; word += THREADS) lows[word] = highs[word] = 0;
    __syncthreads();

    const auto add_own = [&](int slab, int component, double value) {
        if (slab >= SHARED_SLABS || !(fabs(value) < MAX_SHARED)) return sums.add(slab, SlabSums::OWN, component, value);
        const uint64 fixed = llrint(value * SlabSums::SCALE);
        if (fixed == 0) return;
        const unsigned word = slab * UPPER + component;
        add_with_carry(lows + word, highs + word, fixed);
    };
    const int first = blockIdx.x * ROWS_PER_BLOCK, stop = min(first + ROWS_PER_BLOCK, count);
    for (int row = first + threadIdx.x; row < stop; row += THREADS) add_row(row, add_own);
    __syncthreads();

    for (int word = threadIdx.x; word < words; word += THREADS) {
        sums.add(word / UPPER, SlabSums::OWN, word % UPPER, int(highs[word]) + lows[word] / SlabSums::SCALE);
    }
}

// Adds each atom's tensor to its slab. `tensors` is (frame, atom, i, j), with `stride` atoms from frame to frame.
extern "C" __global__ void add_points(SlabSums sums, const double* tensors, int stride) {
    add_rows(sums, sums.atoms, [&](int atom, auto add_own) {
        const double* t = tensors + 9 * (int64(blockIdx.y) * stride + atom);
        const double upper[] = {t[0], (t[1] + t[3]) / 2, (t[2] + t[6]) / 2, t[4], (t[5] + t[7]) / 2, t[8]};
        const int slab = sums.slab_of(sums.coordinate(atom));
        #pragma unroll
        for (int component = 0; component < UPPER; component++) add_own(slab, component, upper[component]);
    });
}

// Adds the `Lines` of mdflow/model/lines.py.
extern "C" __global__ void add_lines(SlabSums sums, int count, const int* starts, const DoubleVec* arms,
                                     const DoubleVec* forces) {
    const DoubleVec gradient = sums.gradients[blockIdx.y];
    add_rows(sums, count, [&](int line, auto add_own) {
        const int64 index = int64(blockIdx.y) * count + line;
        const DoubleVec arm = arms[index], force = forces[index];
        const double start = sums.coordinate(starts[line]), rise = dot(arm, gradient);
        #pragma unroll
        for (int component = 0; component < UPPER; component++) {
            sums.add_line(start, rise, component, symmetric_product(arm, force, component), add_own);
        }
    });
}

// Takes the running sum of the steps, and writes the slabs' tensors to `out`, which is (frame, slab, i, j).
// A warp takes one component.
extern "C" __global__ void finish_slabs(SlabSums sums, double* out) {
    const int component = thread_in_frame() / WARP;
    if (component >= UPPER) return;
    const auto [i, j] = entry_of(component);
    double carried = 0;
    for (int base = 0; base < sums.slabs; base += WARP) {
        const int slab = base + lane();
        double steps = slab < sums.slabs ? sums.total(slab, SlabSums::STEP, component) : 0;
        for (int distance = 1; distance < WARP; distance *= 2) {
            const double before = __shfl_up_sync(ALL_LANES, steps, distance);
            if (lane() >= distance) steps += before;
        }
        steps += carried;
        carried = __shfl_sync(ALL_LANES, steps, WARP - 1);
        if (slab >= sums.slabs) continue;
        double* tensor = out + 9 * (int64(blockIdx.y) * sums.slabs + slab);
        tensor[3 * i + j] = tensor[3 * j + i] = steps + sums.total(slab, SlabSums::OWN, component);
    }
}
