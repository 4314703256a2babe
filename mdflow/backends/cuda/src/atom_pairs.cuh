// The nine pairs of atoms between two bundles.
//
// The option POTENTIAL is that of pairs.cu. It must give 0 for the repeated atoms that fill up a bundle.
// SOLVENT_TYPES is a mask with a bit for each of the solvent's atoms whose type is not 0.

#include "bundles.cuh"
#include "potentials.cuh"

using ChosenPotential = POTENTIAL;

// The most common bundle without partners, such as a water. Mirrored in bundle_stage.py.
struct Solvent {
    real products[BUNDLE][BUNDLE];  // of two atoms' charges
    int types[BUNDLE];
    int label;
};

// What is known about the pairs of bundles in all the lanes of a warp. The more that is, the less work they take.
enum class Known { SOLVENT, NONE_EXCLUDED, NOTHING };

struct AtomPair {
    Vec separation;
    real r2;
    PairTerm term;  // If the pair does not count, this may be any number, or NaN.
    bool counts, has_both;
};

// The parameters of a pass over bundles. Mirrored in bundle_stage.py.
struct AtomPairs {
    ChosenPotential potential;
    Solvent solvent;
    BundleExclusions exclusions;
    real cutoff2;

    // Evaluates atom `a` of one bundle with atom `b` of another. `excluded` is a mask of the bundles' pairs.
    template <Known KNOWN>
    __device__ AtomPair evaluate(int a, Atom first, int b, Atom second, unsigned excluded) const {
        bool has_both = ChosenPotential::TERMS == 2;
        if constexpr (KNOWN == Known::SOLVENT) {
            first = {first.position, solvent.products[a][b], solvent.types[a]};
            second = {second.position, 1, solvent.types[b]};
            has_both &= SOLVENT_TYPES >> a & SOLVENT_TYPES >> b & 1;
        }
        const Vec separation = first.position - second.position;
        const real r2 = dot(separation, separation);
        const bool is_excluded = KNOWN == Known::NOTHING && excluded & 1u << (a * BUNDLE + b);
        const PairTerm term = has_both ? all_terms(potential, r2, first, second) : potential(r2, first, second);
        return {separation, r2, term, r2 < cutoff2 && !is_excluded, has_both};
    }
};
