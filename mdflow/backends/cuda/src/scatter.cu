// Kernels that add each row of an array to the row of the output that its target names.

#include "wide_sum.cuh"

// Adds `values` (frame, rows, width) to `sums` (frame, count, width). A thread takes one number.
// `stride` is the distance between frames in `targets`.
extern "C" __global__ void scatter(const double* values, const int* targets, int stride, int rows, int width, int count,
                                   double limit, WideSum* sums) {
    const int number = thread_in_frame();
    if (number >= rows * width) return;
    const int64 frame = blockIdx.y, target = frame * count + targets[frame * stride + number / width];
    sums[target * width + number % width].add(values[frame * rows * width + number], limit);
}

// Converts the finished sums to double precision.
extern "C" __global__ void to_reals(const WideSum* sums, int count, double limit, double* out) {
    if (thread_in_frame() >= count) return;
    const int64 index = int64(blockIdx.y) * count + thread_in_frame();
    out[index] = sums[index].value(limit);
}
