// Cardinal B-splines of ORDER points, which carry charges to the mesh and forces back.

#include "vector.cuh"

// One axis of one atom.
struct Spline {
    int origin, points;
    real weights[ORDER], slopes[ORDER];

    __device__ Spline(double fraction, int points) : origin(int(fraction * points)), points(points), weights{1} {
        const real t = fraction * points - origin;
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

    // The mesh has at least ORDER points, so one wrap is enough.
    __device__ int point(int k) const { return origin + k < points ? origin + k : origin + k - points; }
};

// For a k that is not known when compiling, since indexing would move the array out of registers. Zero past its end.
template <int COUNT>
__device__ real pick(const real (&values)[COUNT], int k) {
    real chosen = 0;
    #pragma unroll
    for (int each = 0; each < COUNT; each++) chosen = each == k ? values[each] : chosen;
    return chosen;
}
