// The records and the quick functions that the kernels of a binding energy share.

#include "vector.cuh"

// A batch of frames of a complex.
struct Complex {
    const Vec* positions;
    int atoms, receptor_size;

    __device__ int64 in_batch(int atom) const { return int64(blockIdx.y) * atoms + atom; }
    __device__ Vec position(int atom) const { return positions[in_batch(atom)]; }
};

// An atom's Born radius in its own species and in the complex.
struct BornPair {
    real own, bound;
};

enum Contribution { LJ, COULOMB, POLAR, NONPOLAR };

// An atom's share of its own species' energy, and of the change on binding.
struct Shares {
    double own[4], change[4];
};

// A position with one more number, which a thread reads from shared memory in one access.
struct alignas(4 * sizeof(real)) Point {
    Vec position;
    real value;
};

// In float32, these are one instruction each, and good to 2 units in the last place. The library's functions add
// several more for denormal numbers, which do not occur here.
#define QUICK_FUNCTION(name, instruction, exact) \
    __device__ inline double name(double x) { return exact; } \
    __device__ inline float name(float x) { \
        asm(instruction ".approx.ftz.f32 %0, %0;" : "+f"(x)); \
        return x; \
    }
QUICK_FUNCTION(quick_inverse, "rcp", 1 / x)
QUICK_FUNCTION(quick_rsqrt, "rsqrt", rsqrt(x))
QUICK_FUNCTION(quick_exp2, "ex2", exp2(x))
