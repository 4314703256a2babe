// The bundles that a warp holds in shared memory, and the test of which of them are within reach of each other.

#include "bundles.cuh"

// A bundle is held in one of PLACES *places*. The positions are relative to the centre of the cluster's first bundle.
template <int PLACES>
struct StagedBundles {
    // One more place has a bundle that is out of everything's reach, for the lanes that have nothing to do.
    static constexpr int FAR_PLACE = PLACES;

    PositionCharge atoms[BUNDLE][PLACES + 1];
    SortedBundle bundles[PLACES + 1];

    // Copies the bundle of a slot to `place`, with its centre at `centre`.
    __device__ SortedBundle load(int place, const BundleGrid& grid, int slot, Vec centre) {
        const SortedBundle bundle = grid.bundles[slot];
        #pragma unroll
        for (int k = 0; k < BUNDLE; k++) {
            const PositionCharge atom = grid.atoms[k][slot];
            atoms[k][place] = {centre + atom.position, atom.charge};
        }
        bundles[place] = bundle;
        return bundle;
    }

    __device__ void fill_far_place() {
        if (lane() < BUNDLE) atoms[lane()][FAR_PLACE] = {{1e15, 0, 0}, 0};
        if (lane() == 0) bundles[FAR_PLACE] = {{{}, true}};
    }

    __device__ Atom atom(int place, int k) const {
        return {atoms[k][place].position, atoms[k][place].charge, bundles[place].traits.types[k]};
    }
};

// The spheres around a cluster's SIZE bundles.
//
// Two bundles may pair if their centres p and q are closer than the cutoff c plus their radii r and s. The square of
// that sum is at most c^2 + 2 r (c + r) + 2 s (c + s), and is equal to it if r = s. So each bundle has one number, its
// `level`, and the test is whether 2 p.q exceeds the two levels less c^2.
template <int SIZE>
class Spheres {
public:
    __device__ void set(int own, Vec centre, real radius, real cutoff) {
        spheres[own] = {centre * -2, level(centre, radius, cutoff) - cutoff * cutoff};
    }

    // Returns a mask with a bit for each of the first `count` spheres that may pair with the bundle in another slot.
    // `own_index` is that slot less the cluster's first.
    __device__ unsigned near(Vec centre, real radius, real cutoff, int count, unsigned own_index) const {
        const real own_level = level(centre, radius, cutoff);
        unsigned mask = 0;
        #pragma unroll
        for (int own = SIZE - 1; own >= 0; own--) {
            const auto [doubled, base] = spheres[own];
            const float excess = base + doubled.x * centre.x + doubled.y * centre.y + doubled.z * centre.z + own_level;
            mask = __funnelshift_l(__float_as_uint(excess), mask, 1);  // This appends the sign bit.
        }
        // A bundle's atoms exclude each other in all their images. The shift gives 0 for a slot outside the cluster.
        return mask & ((1u << count) - 1) & ~__funnelshift_lc(0, 1, own_index);
    }

private:
    struct alignas(16) {
        Vec doubled;
        real base;
    } spheres[SIZE];

    // The factor makes up for the rounding of the squares, however far the centres lie from the origin.
    __device__ static real level(Vec centre, real radius, real cutoff) {
        return dot(centre, centre) * real(1 - 1e-6) - 2 * radius * (cutoff + radius);
    }
};
