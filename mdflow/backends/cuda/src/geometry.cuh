// Internal coordinates. An interaction is a chain of links, the vectors from each of its atoms to the next. A geometry
// gives its coordinate and that coordinate's gradient with respect to each link; forces and virial follow from those.

#include "arithmetic.cuh"
#include "batch.cuh"
#include "crossing.cuh"

// The squared sine below which three atoms span no plane, and a dihedral exerts no force.
constexpr real COLLINEAR = 1e-11;

struct Distance {
    static constexpr int LINKS = 1;
    real value;
    Vec gradients[LINKS];

    __device__ explicit Distance(const Vec* links) {
        value = square_root(dot(links[0], links[0]));
        gradients[0] = links[0] * inverse_or_zero(value);
    }
};

struct Angle {
    static constexpr int LINKS = 2;
    real value;
    Vec gradients[LINKS];

    __device__ explicit Angle(const Vec* links) {
        const Vec a = links[0], b = links[1], normal = cross(a, b);
        const real area = square_root(dot(normal, normal));
        value = polar_angle(area, -dot(a, b));
        gradients[0] = cross(normal, a) * inverse_or_zero(area * dot(a, a));
        gradients[1] = cross(b, normal) * inverse_or_zero(area * dot(b, b));
    }
};

struct Dihedral {
    static constexpr int LINKS = 3;
    real value;
    Vec gradients[LINKS];

    __device__ explicit Dihedral(const Vec* links) {
        const Vec a = links[0], b = links[1], c = links[2], m = cross(a, b), n = cross(b, c);
        const real axis2 = dot(b, b), axis = square_root(axis2);
        const bool has_planes = fmin(dot(m, m), dot(n, n)) > COLLINEAR * axis2 * axis2;
        value = polar_angle(axis * dot(a, n), dot(m, n));
        gradients[0] = m * (has_planes ? axis * inverse_of(dot(m, m)) : 0);
        gradients[2] = n * (has_planes ? axis * inverse_of(dot(n, n)) : 0);
        const real scale = -inverse_or_zero(axis2);
        gradients[1] = gradients[0] * (dot(a, b) * scale) + gradients[2] * (dot(c, b) * scale);
    }
};

// The geometry of a form that is no function of a single coordinate, and takes the links as they are.
template <int COUNT>
struct Links {
    static constexpr int LINKS = COUNT;
    const Vec* value;

    __device__ explicit Links(const Vec* links) : value(links) {}
};

using TwoLinks = Links<2>;
using ThreeLinks = Links<3>;

// One frame of a batch, for reading links.
struct Frame {
    const Vec* positions;
    const Box& box;
    real half_height2;

    __device__ Frame(const Batch& batch, int frame)
        : positions(reinterpret_cast<const Vec*>(&batch.positions->x + 3 * batch.index(frame, 0))),
          box(batch.boxes[frame]), half_height2(box.half_height_squared()) {}

    // Reads the vector from each atom of a chain to the next, as the positions are.
    template <int LINKS>
    __device__ void read(const int* atoms, Vec* links) const {
        #pragma unroll
        for (int link = 0; link < LINKS; link++) links[link] = positions[atoms[link + 1]] - positions[atoms[link]];
    }

    // Replaces each link by its shortest image. `ends(k)` points to the two atoms of link k.
    template <int COUNT, class Ends>
    __device__ void mend(Vec (&links)[COUNT], Ends ends) const {
        const auto in_double = [&](int link) {
            const int* atoms = ends(link);
            return positions[atoms[1]].as<double>() - positions[atoms[0]].as<double>();
        };
        mend_bonds(box, links, in_double, half_height2);
    }
};

// Reads the vector from each atom of a chain to the next, at its shortest image.
template <int LINKS>
__device__ void read_links(const Batch& batch, int number, const int* atoms, Vec (&links)[LINKS]) {
    const Frame frame(batch, number);
    frame.read<LINKS>(atoms, links);
    frame.mend(links, [=](int link) { return atoms + link; });
}

// The result of one interaction: the force on each of its atoms, and its energy and virial.
template <int ATOMS>
struct Interaction {
    Vec forces[ATOMS] = {};
    Contribution energy_virial;

    // Adds the forces and the virial of an energy with this slope along the coordinate of `geometry`, whose chain
    // starts at atom `first`.
    template <class Geometry>
    __device__ void apply_slope(int first, const Vec* links, const Geometry& geometry, real slope) {
        #pragma unroll
        for (int link = 0; link < Geometry::LINKS; link++) {
            const Vec force = geometry.gradients[link] * -slope;
            energy_virial.add_virial(links[first + link], force);
            forces[first + link] += -force;
            forces[first + link + 1] += force;
        }
    }

    // Adds the result to the thread's sum, and to the batch's forces and per-atom shares.
    __device__ void add_to(const Batch& batch, int frame, const int* atoms, EnergyVirial<real>& thread_sum) const {
        thread_sum.add(energy_virial);
        #pragma unroll
        for (int place = 0; place < ATOMS; place++) {
            batch.add_force(frame, atoms[place], forces[place]);
            if constexpr (PER_ATOM) {
                batch.shares[batch.index(frame, atoms[place])].add(energy_virial.scaled(real(1) / ATOMS).sums);
            }
        }
    }
};
