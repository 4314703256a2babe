// Cardinal B-splines of ORDER points, which carry charges to the mesh and forces back.

#include "vector.cuh"

// Wraps the index of a mesh point. A mesh has at least ORDER points, so one wrap is enough.
__device__ inline int wrapped(int point, int points) { return point < points ? point : point - points; }

// The weights of one atom along one axis of `points` mesh points, and their slopes. `place` is in mesh spacings.
struct Spline {
    int origin, points;
    real weights[ORDER], slopes[ORDER];

    template <class Place>
    __device__ Spline(Place place, int points) : origin(min(int(place), points - 1)), points(points), weights{1} {
        const real t = place - origin;
        #pragma unroll
        for (int degree = 1; degree < ORDER; degree++) {
            real below = 0;
            #pragma unroll
            for (int k = 0; k <= degree; k++) {
                const real here = weights[k];
                slopes[k] = below - here;
                weights[k] = ((t + (degree - k)) * below + ((k + 1) - t) * here) * (real(1) / degree);
                below = here;
            }
        }
    }

    __device__ int point(int k) const { return wrapped(origin + k, points); }
};

// Returns `values[k]`, or 0 past the end. Indexing with a k that is not known when compiling would move the array out
// of registers.
template <int COUNT>
__device__ real pick(const real (&values)[COUNT], int k) {
    real chosen = 0;
    #pragma unroll
    for (int index = 0; index < COUNT; index++) chosen = index == k ? values[index] : chosen;
    return chosen;
}
