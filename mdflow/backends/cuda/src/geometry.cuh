// Internal coordinates. An interaction is a chain of links, the vectors from each of its atoms to the next. A geometry
// gives its coordinate and that coordinate's gradient with respect to each link; forces and virial follow from those.

#include "batch.cuh"

// The squared sine below which three atoms span no plane, and a dihedral exerts no force.
constexpr real COLLINEAR = 1e-11;

__device__ inline real ratio(real top, real bottom) { return bottom != 0 ? top / bottom : 0; }

struct Distance {
    static constexpr int LINKS = 1;
    real value;
    Vec gradients[LINKS];

    __device__ explicit Distance(const Vec* links) {
        value = sqrt(dot(links[0], links[0]));
        gradients[0] = links[0] * ratio(1, value);
    }
};

struct Angle {
    static constexpr int LINKS = 2;
    real value;
    Vec gradients[LINKS];

    __device__ explicit Angle(const Vec* links) {
        const Vec a = links[0], b = links[1], normal = cross(a, b);
        const real area = sqrt(dot(normal, normal));
        value = atan2(area, -dot(a, b));
        gradients[0] = cross(normal, a) * ratio(1, area * dot(a, a));
        gradients[1] = cross(b, normal) * ratio(1, area * dot(b, b));
    }
};

struct Dihedral {
    static constexpr int LINKS = 3;
    real value;
    Vec gradients[LINKS];

    __device__ explicit Dihedral(const Vec* links) {
        const Vec a = links[0], b = links[1], c = links[2], m = cross(a, b), n = cross(b, c);
        const real axis2 = dot(b, b), axis = sqrt(axis2);
        const real lever = fmin(dot(m, m), dot(n, n)) > COLLINEAR * axis2 * axis2 ? axis : 0;
        value = atan2(axis * dot(a, n), dot(m, n));
        gradients[0] = m * ratio(lever, dot(m, m));
        gradients[2] = n * ratio(lever, dot(n, n));
        gradients[1] = -(gradients[0] * ratio(dot(a, b), axis2) + gradients[2] * ratio(dot(c, b), axis2));
    }
};

// A link that crosses the box is taken in double precision, since it is the small difference of large numbers.
template <int LINKS>
__device__ void read_links(const Batch& batch, int frame, const int* atoms, Vec (&links)[LINKS]) {
    const Box& box = batch.boxes[frame];
    const real unrivalled = box.unrivalled_square();
    Vec at[LINKS + 1];
    #pragma unroll
    for (int place = 0; place <= LINKS; place++) at[place] = batch.position(frame, atoms[place]);
    #pragma unroll
    for (int link = 0; link < LINKS; link++) {
        const Vec from = at[link], to = at[link + 1], direct = to - from;
        links[link] = dot(direct, direct) <= unrivalled ? direct : box.nearest(to.as<double>() - from.as<double>()).as<real>();
    }
}

// What one interaction adds: the force on each of its atoms, and its energy and virial.
template <int ATOMS>
struct Effect {
    Vec forces[ATOMS] = {};
    Share whole;

    // An energy with this slope along the coordinate of the chain that starts at atom `first`.
    template <class Geometry>
    __device__ void pull(int first, const Vec* links, const Geometry& geometry, real slope) {
        #pragma unroll
        for (int link = 0; link < Geometry::LINKS; link++) {
            const Vec force = geometry.gradients[link] * -slope;
            whole.add_virial(links[first + link], force);
            forces[first + link] += -force;
            forces[first + link + 1] += force;
        }
    }

    __device__ void add_to(const Batch& batch, int frame, const int* atoms, Tally<real>& tally) const {
        tally.add(whole);
        #pragma unroll
        for (int place = 0; place < ATOMS; place++) {
            batch.add_force(frame, atoms[place], forces[place]);
            if constexpr (PER_ATOM) batch.shares[batch.index(frame, atoms[place])].add(whole.part(real(1) / ATOMS).sums);
        }
    }
};
