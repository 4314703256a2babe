// Periodic boxes, in double precision. A box is lower triangular, with cell vectors for rows.

#include "vector.cuh"

// Holds back what rounding put outside. NaN becomes 0, so that the result can always index a grid.
__device__ inline double within(double value, double edge) { return fmin(fmax(value, 0.0), edge); }

struct Box {
    Exact a, b, c;

    // The image between the origin and the box's diagonal.
    __device__ Exact into_brick(Exact v) const {
        // Most atoms are there already, and are spared the divisions.
        if (v.z < 0 || v.z >= c.z) v += c * -floor(v.z / c.z);
        if (v.y < 0 || v.y >= b.y) v += b * -floor(v.y / b.y);
        if (v.x < 0 || v.x >= a.x) v += a * -floor(v.x / a.x);
        return {within(v.x, a.x), within(v.y, b.y), within(v.z, c.z)};
    }

    // Coordinates along the cell vectors, wrapped to between 0 and 1.
    __device__ Exact fractional(Exact v) const {
        const double w = v.z / c.z, u = (v.y - w * c.y) / b.y, t = (v.x - w * c.x - u * b.x) / a.x;
        return {within(t - floor(t), 1.0), within(u - floor(u), 1.0), within(w - floor(w), 1.0)};
    }

    // A vector no longer than half the least height is its own shortest image.
    __device__ double unrivalled_square() const {
        const double height = fmin(a.x, fmin(b.y, c.z));
        return height * height / 4;
    }

    __device__ Exact centred(Exact v, int extra_b, int extra_c) const {
        v += c * (extra_c - rint(v.z / c.z));
        v += b * (extra_b - rint(v.y / b.y));
        return v + a * -rint(v.x / a.x);
    }

    __device__ Exact nearest(Exact v) const {
        if (dot(v, v) <= unrivalled_square()) return v;
        Exact best = centred(v, 0, 0);
        if (dot(best, best) > unrivalled_square()) {
            #pragma unroll 1
            for (int rival = 0; rival < 9; rival++) {
                const Exact image = centred(v, rival % 3 - 1, rival / 3 - 1);
                if (dot(image, image) < dot(best, best)) best = image;
            }
        }
        return best;
    }
};

// The box in working precision.
struct Lattice {
    Vec a, b, c, per_edge;

    Lattice() = default;
    __device__ explicit Lattice(const Box& box)
        : a(box.a.as<real>()), b(box.b.as<real>()), c(box.c.as<real>()), per_edge{1 / a.x, 1 / b.y, 1 / c.z} {}
};

// The reciprocal cell vectors.
struct Reciprocal {
    Vec a, b, c;

    __device__ explicit Reciprocal(const Box& box) {
        const double x = 1 / box.a.x, y = 1 / box.b.y, z = 1 / box.c.z;
        a = Exact{x, -box.b.x * x * y, (box.b.x * box.c.y * y - box.c.x) * x * z}.as<real>();
        b = Exact{0, y, -box.c.y * y * z}.as<real>();
        c = Exact{0, 0, z}.as<real>();
    }

    __device__ Vec combine(real along_a, real along_b, real along_c) const {
        return {along_a * a.x, along_a * a.y + along_b * b.y, along_a * a.z + along_b * b.z + along_c * c.z};
    }
};
