// The kernel that finds where atoms lie among equal slabs of the cell.

#include "vector.cuh"

// Writes each atom's coordinate in slabs along the cell vector `axis`. `boxes` is (frame, cell). A thread takes a few
// atoms.
extern "C" __global__ void place_in_slabs(const Vec* __restrict__ positions, const DoubleVec* boxes,
                                          const double* origins, int atoms, int axis, int slabs, double* out) {
    constexpr double BELOW_ONE = 1 - 0x1p-53;
    const DoubleVec* box = boxes + 3 * blockIdx.y;
    const DoubleVec normal = cross(box[(axis + 1) % 3], box[(axis + 2) % 3]);
    const double volume = dot(box[axis], normal), origin = origins[blockIdx.y];
    for (int atom = thread_in_frame(); atom < atoms; atom += gridDim.x * blockDim.x) {
        const int64 index = int64(blockIdx.y) * atoms + atom;
        double fraction = dot(positions[index].as<double>(), normal) / volume - origin;
        fraction -= floor(fraction);  // This rounds to 1 just below a whole number.
        out[index] = (fraction == 1 ? BELOW_ONE : fraction) * slabs;
    }
}
