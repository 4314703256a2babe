// The atoms that a warp of the pair traversal owns.

#include "columns.cuh"
#include "exclusions.cuh"

// In shared memory.
struct Cluster {
    Point points[CLUSTER];
    Window windows[CLUSTER];
    int members[CLUSTER];

    // A bit for each of them that excludes the other atom. Few lie in any window, so the first loop is usually all.
    __device__ unsigned excluded(const Exclusions& exclusions, int other) const {
        unsigned suspects = 0, found = 0;
        #pragma unroll
        for (int own = 0; own < CLUSTER; own++) suspects |= windows[own].spans(other) << own;
        for (; suspects; suspects &= suspects - 1) {
            const int own = __ffs(suspects) - 1;
            found |= exclusions.excludes(windows[own], members[own], other) << own;
        }
        return found;
    }
};
