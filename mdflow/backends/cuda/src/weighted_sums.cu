// The kernel that multiplies the atoms' vectors by the `AtomWeights` of mdflow/model/sparse.py.
// With the option PERIODIC, the vectors are positions, and each counts in the image that is nearest to its row's first.

#include "box.cuh"

// A thread takes one row.
extern "C" __global__ void weighted_sums(const int* starts, const int* columns, const double* weights, int atoms,
                                         const Vec* vectors, const Box* boxes, Vec* out) {
    const int atom = thread_in_frame();
    if (atom >= atoms) return;
    const Vec* own = vectors + int64(blockIdx.y) * atoms;
    DoubleVec total = {}, first = {};
    for (int entry = starts[atom]; entry < starts[atom + 1]; entry++) {
        DoubleVec vector = own[columns[entry]].as<double>();
        if (entry == starts[atom]) first = vector;
        else if (PERIODIC) vector = first + boxes[blockIdx.y].nearest(vector - first);
        total += vector * weights[entry];
    }
    out[int64(blockIdx.y) * atoms + atom] = total.as<real>();
}
