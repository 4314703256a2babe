// Periodic boxes, in double precision. A box is lower triangular, with cell vectors for rows.

#include "vector.cuh"

// Clamps a value that rounding put outside [0, edge]. NaN becomes 0, so that the result can always index a grid.
__device__ inline double clamp_to_edge(double value, double edge) { return fmin(fmax(value, 0.0), edge); }

// Returns 1 / edge, by two steps of Newton's method. A division would also call a routine for extreme numbers.
__device__ inline double edge_inverse(double edge) {
    double x = edge;
    asm("rcp.approx.ftz.f64 %0, %0;" : "+d"(x));
    x = fma(x, fma(-edge, x, 1.0), x);
    return fma(x, fma(-edge, x, 1.0), x);
}

struct Box {
    DoubleVec a, b, c;

    // Returns the image in the *brick*: the rectangular cell from the origin to (a.x, b.y, c.z).
    __device__ DoubleVec into_brick(DoubleVec v) const {
        // Most atoms are there already, and are spared the divisions.
        if (v.z < 0 || v.z >= c.z) v += c * -floor(v.z / c.z);
        if (v.y < 0 || v.y >= b.y) v += b * -floor(v.y / b.y);
        if (v.x < 0 || v.x >= a.x) v += a * -floor(v.x / a.x);
        return {clamp_to_edge(v.x, a.x), clamp_to_edge(v.y, b.y), clamp_to_edge(v.z, c.z)};
    }

    // Returns the coordinates along the cell vectors, wrapped to between 0 and 1.
    __device__ DoubleVec fractional(DoubleVec v) const {
        const double w = v.z / c.z, u = (v.y - w * c.y) / b.y, t = (v.x - w * c.x - u * b.x) / a.x;
        return {clamp_to_edge(t - floor(t), 1.0), clamp_to_edge(u - floor(u), 1.0), clamp_to_edge(w - floor(w), 1.0)};
    }

    // Returns the square of half the least height. A vector no longer than that is its own shortest image.
    __device__ double half_height_squared() const {
        const double height = fmin(a.x, fmin(b.y, c.z));
        return height * height / 4;
    }

    // Returns the shortest image.
    __device__ DoubleVec nearest(DoubleVec v) const { return is_short(v) ? v : nearest_of_long(v); }

    // Does the same, for a vector that is likely to change. It is written to take few registers, because it lies inside
    // loops that seldom need it.
    __device__ DoubleVec nearest_of_long(DoubleVec v) const {
        v = centred(v, 0, 0);
        if (is_short(v)) return v;
        #pragma unroll 1
        for (int candidate = 0; candidate < 9; candidate++) {
            const DoubleVec image = centred(v, candidate % 3 - 1, candidate / 3 - 1);
            if (dot(image, image) < dot(v, v)) v = image;
        }
        return v;
    }

private:
    // Returns whether a vector is no longer than half the least height.
    __device__ bool is_short(DoubleVec v) const {
        const double twice2 = 4 * dot(v, v);
        return (twice2 <= a.x * a.x) & (twice2 <= b.y * b.y) & (twice2 <= c.z * c.z);
    }

    // Returns the image that rounding along c, b and a gives, moved by the extra multiples of b and c.
    __device__ DoubleVec centred(DoubleVec v, int extra_b, int extra_c) const {
        asm volatile("" ::: "memory");  // Otherwise the compiler keeps the box in registers through the loops outside.
        v += c * (extra_c - rint(v.z * edge_inverse(c.z)));
        const double along_b = extra_b - rint(v.y * edge_inverse(b.y)), x = v.x + b.x * along_b;
        return {x - a.x * rint(x * edge_inverse(a.x)), v.y + b.y * along_b, v.z};
    }
};

// The box in working precision, and the inverses of its diagonal.
struct Lattice {
    Vec a, b, c, inverse_edge;

    Lattice() = default;
    __device__ explicit Lattice(const Box& box)
        : a(box.a.as<real>()), b(box.b.as<real>()), c(box.c.as<real>()), inverse_edge{1 / a.x, 1 / b.y, 1 / c.z} {}
};

// The reciprocal cell vectors.
struct Reciprocal {
    Vec a, b, c;

    __device__ explicit Reciprocal(const Box& box) {
        const double x = 1 / box.a.x, y = 1 / box.b.y, z = 1 / box.c.z;
        a = DoubleVec{x, -box.b.x * x * y, (box.b.x * box.c.y * y - box.c.x) * x * z}.as<real>();
        b = DoubleVec{0, y, -box.c.y * y * z}.as<real>();
        c = DoubleVec{0, 0, z}.as<real>();
    }

    // Returns the Cartesian vector with these components along the reciprocal cell vectors.
    __device__ Vec combine(real along_a, real along_b, real along_c) const {
        return {along_a * a.x, along_a * a.y + along_b * b.y, along_a * a.z + along_b * b.z + along_c * c.z};
    }
};
