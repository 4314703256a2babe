// The nine pairs of atoms between two bundles.
// The option POTENTIAL is that of pairs.cu. It must give 0 for the repeated atoms that fill up a bundle.

#include "bundles.cuh"
#include "potentials.cuh"

using ChosenPotential = POTENTIAL;

// What is known about the pairs of bundles in all the lanes of a warp. The more that is, the less work they take.
enum class Known { ALL_PLAIN, NONE_EXCLUDED, NOTHING };

struct AtomPair {
    Vec separation;
    real r2;
    PairTerm term;  // If the pair does not count, this may be any number, or NaN.
    bool counts, has_both;
};

// The parameters of a pass over bundles. Mirrored in bundle_stage.py.
struct AtomPairs {
    ChosenPotential potential;
    BundleExclusions exclusions;
    real cutoff, cutoff2;

    // Evaluates atom `a` of one bundle with atom `b` of another. `excluded` is the mask of the two bundles.
    template <Known KNOWN>
    __device__ AtomPair evaluate(int a, Atom first, int b, Atom second, unsigned excluded) const {
        const Vec separation = first.position - second.position;
        const real r2 = dot(separation, separation);
        const bool has_both = ChosenPotential::TERMS == 2 && (KNOWN != Known::ALL_PLAIN || a + b == 0);
        const bool is_excluded = KNOWN == Known::NOTHING && excluded & 1u << (a * BUNDLE + b);
        const PairTerm term = has_both ? all_terms(potential, r2, first, second) : potential(r2, first, second);
        return {separation, r2, term, r2 < cutoff2 && !is_excluded, has_both};
    }
};
