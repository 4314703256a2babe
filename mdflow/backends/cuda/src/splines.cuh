// Cardinal B-splines of ORDER points, which carry charges to the mesh and forces back.

#include "vector.cuh"

// A coordinate along a cell vector, as a fixed-point number from 0 to 1. It is as wide as `real`, and has more digits.
template <int BYTES> struct Integers { using Signed = int; using Unsigned = unsigned; };
template <> struct Integers<8> { using Signed = int64; using Unsigned = uint64; };
using Fraction = Integers<sizeof(real)>::Unsigned;

// The number that stands for the whole cell vector.
constexpr double WHOLE_CELL = 2.0 * (Fraction(1) << (8 * sizeof(Fraction) - 1));

// Converts a coordinate from 0 to 1. The end of the cell becomes its beginning.
__device__ inline Fraction to_fraction(double coordinate) { return coordinate < 1 ? coordinate * WHOLE_CELL : 0; }

// Returns the last mesh point before a coordinate, on an axis of so many points.
__device__ inline int point_before(unsigned fraction, int points) { return uint64(fraction) * unsigned(points) >> 32; }
__device__ inline int point_before(uint64 fraction, int points) { return __umul64hi(fraction, points); }

// Wraps the index of a mesh point. A mesh has at least ORDER points, so one wrap is enough. If none is needed, the
// difference underflows.
__device__ inline unsigned wrapped(unsigned point, unsigned points) { return min(point, point - points); }

// The weights of one atom at the points from `origin` on, along an axis of POINTS mesh points, and their slopes.
template <int POINTS>
struct Spline {
    int origin;
    real weights[ORDER], slopes[ORDER];

    __device__ explicit Spline(Fraction fraction) : origin(point_before(fraction, POINTS)), weights{1} {
        // The whole mesh spacings overflow, which leaves the distance from the origin.
        const real t = Fraction(fraction * POINTS) * real(1 / WHOLE_CELL);
        #pragma unroll
        for (int degree = 1; degree < ORDER; degree++) {
            real below = 0;
            #pragma unroll
            for (int k = 0; k <= degree; k++) {
                const real here = weights[k], scale = real(1) / degree;
                const real rising = (t * scale + (degree - k) * scale) * below;
                const real falling = ((k + 1) * scale - t * scale) * here;
                slopes[k] = below - here;
                weights[k] = k == 0 ? falling : k == degree ? rising : rising + falling;
                below = here;
            }
        }
    }

    __device__ unsigned point(int k) const { return wrapped(origin + k, POINTS); }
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
