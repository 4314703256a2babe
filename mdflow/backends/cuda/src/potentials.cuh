// What a pair is worth: the classes of the same names in mdflow/model/work.py. Each is built in pairs.py.

#include "vector.cuh"

struct PairTerm {
    real energy;
    real scale;  // -U'/r
};

// With COUNT coefficients in each polynomial.
template <int COUNT>
struct Coulomb {
    real stretch;  // 2 / cutoff^2
    real p[COUNT], q[COUNT];

    __device__ PairTerm operator()(real r2, real own_charge, real charge) const {
        const real inverse = rsqrt(r2), t = r2 * stretch - 1, product = own_charge * charge;
        real screen = p[0], screen_slope = q[0];
        #pragma unroll
        for (int k = 1; k < COUNT; k++) {
            screen = screen * t + p[k];
            screen_slope = screen_slope * t + q[k];
        }
        return {product * (inverse - screen), product * (inverse * inverse * inverse + screen_slope)};
    }
};

struct alignas(2 * sizeof(real)) Coefficients {
    real c6, c12;
};

// Unless SWITCHED, the switch lies at the cutoff, and its arithmetic is left out.
template <bool SWITCHED>
struct LennardJones {
    const Coefficients* table;
    int types;
    real switch_radius, fade;
    real a6, b6, shift6, a12, b12, shift12;

    __device__ PairTerm operator()(real r2, real own_type, real type) const {
        const auto [c6, c12] = table[int(own_type) * types + int(type)];
        if (c6 == 0 && c12 == 0) return {};  // Types that ignore each other may coincide, as a Go site and its bead do.
        const real inverse2 = 1 / r2, inverse6 = inverse2 * inverse2 * inverse2;
        real energy = (c12 * inverse6 - c6) * inverse6 + (c12 * shift12 - c6 * shift6);
        real scale = (12 * c12 * inverse6 - 6 * c6) * inverse6 * inverse2;
        if constexpr (SWITCHED) {
            const real inverse = rsqrt(r2), d = fmax(r2 * inverse - switch_radius, real(0)), t = fade * d;
            const real a = c12 * a12 - c6 * a6, b = c12 * b12 - c6 * b6;
            const real kept = 1 - t * t * t * (10 - t * (15 - 6 * t)), fading = 30 * fade * t * t * (1 - t) * (1 - t);
            energy += d * d * d * (a + b * d);
            scale = kept * (scale - d * d * (3 * a + 4 * b * d) * inverse) + fading * energy * inverse;
            energy *= kept;
        }
        return {energy, scale};
    }
};
