// Sums of rows by their targets. Whole parts and fractions are summed as integers, whose order does not matter.

#include "vector.cuh"

// `limit` is a power of two, so small that all the rows together cannot overflow a word. It is both the largest value
// and the scale of the fractions.
struct Sum {
    uint64 whole, fraction, spoilt;
};

// A thread for each number. `stride` is the distance between frames in `targets`.
extern "C" __global__ void scatter(const double* values, const int* targets, int stride, int rows, int width, int count,
                                   double limit, Sum* sums) {
    const int number = thread_in_frame();
    if (number >= rows * width) return;
    const int64 frame = blockIdx.y;
    const double value = values[frame * rows * width + number], whole = rint(value);
    Sum& sum = sums[(frame * count + targets[frame * stride + number / width]) * width + number % width];
    if (!(fabs(value) < limit)) sum.spoilt = 1;
    if (whole != 0) atomicAdd(&sum.whole, uint64(llrint(whole)));
    if (value != whole) atomicAdd(&sum.fraction, uint64(llrint((value - whole) * limit)));
}

extern "C" __global__ void to_reals(const Sum* sums, int count, double limit, double* out) {
    if (thread_in_frame() >= count) return;
    const int64 index = int64(blockIdx.y) * count + thread_in_frame();
    out[index] = sums[index].spoilt ? nan("") : int64(sums[index].whole) + int64(sums[index].fraction) / limit;
}
