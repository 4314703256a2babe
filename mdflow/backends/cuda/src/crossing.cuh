// The shortest images of a thread's few bonds, most of which lie within one image already.

#include "box.cuh"

// Replaces each bond that may cross the box by its shortest image. That is the small difference of large numbers, so
// `in_double(k)` must return bond k in double precision. There is one loop for all bonds, which a warp then takes once
// even if its lanes have different bonds to mend. A loop can work out the box's `half_height2` once, and pass it.
template <class T, int COUNT, class Exact>
__device__ void mend_bonds(const Box& box, Vector<T> (&bonds)[COUNT], Exact in_double, T half_height2) {
    unsigned crossing = 0;
    #pragma unroll
    for (int k = 0; k < COUNT; k++) crossing |= !(dot(bonds[k], bonds[k]) <= half_height2) << k;
    for (; crossing; crossing &= crossing - 1) {
        const int next = __ffs(crossing) - 1;
        const Vector<T> image = box.nearest_of_long(in_double(next)).template as<T>();
        #pragma unroll
        for (int k = 0; k < COUNT; k++) {
            if (k == next) bonds[k] = image;  // An index that is not a constant would move `bonds` out of registers.
        }
    }
}

template <class T, int COUNT, class Exact>
__device__ void mend_bonds(const Box& box, Vector<T> (&bonds)[COUNT], Exact in_double) {
    mend_bonds(box, bonds, in_double, T(box.half_height_squared()));
}
