// Kernels that take periodic images of whole arrays. The option INPUT is the precision in which positions were read.

#include "box.cuh"

// Casts positions to `real`, after wrapping the atoms that lie more than an edge outside the brick. The rest keep every
// bit that `real` can hold.
extern "C" __global__ void wrap_and_cast(const Vector<INPUT>* positions, const Box* boxes, int atoms, Vec* out) {
    if (thread_in_frame() >= atoms) return;
    const int64 index = int64(blockIdx.y) * atoms + thread_in_frame();
    const Box& box = boxes[blockIdx.y];
    const DoubleVec v = positions[index].as<double>();
    const auto far = [](double coordinate, double edge) { return coordinate < -edge || coordinate > 2 * edge; };
    out[index] = (far(v.x, box.a.x) || far(v.y, box.b.y) || far(v.z, box.c.z) ? box.into_brick(v) : v).as<real>();
}

// Replaces each vector by its shortest image.
extern "C" __global__ void nearest_images(const DoubleVec* vectors, const Box* boxes, int count, DoubleVec* out) {
    if (thread_in_frame() >= count) return;
    const int64 index = int64(blockIdx.y) * count + thread_in_frame();
    out[index] = boxes[blockIdx.y].nearest(vectors[index]);
}
