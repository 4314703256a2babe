// *Bundles*, as mdflow/backends/cuda/bundles.py describes them. Their centres are the points of a search grid.

#include "columns.cuh"

// Atoms in a bundle. One with fewer repeats its first atom, without a charge and with type 0.
inline constexpr int BUNDLE = 3;

struct BundleTraits {
    unsigned short types[BUNDLE];  // for Lennard-Jones
    unsigned short is_plain;       // see `Bundles.is_plain` of bundles.py
};

// What the topology says about a bundle. Mirrored in `Bundles.table` of bundles.py.
struct Bundle {
    BundleTraits traits;
    int label;  // of all its atoms, if energies are summed between groups
    int atoms[BUNDLE];
    real charges[BUNDLE];
};

// For each bundle, the other bundles that hold an atom which it excludes. Mirrored in bundles.py.
struct BundleExclusions {
    struct alignas(8) Partner {
        int number;
        unsigned excluded;  // a mask, with bit 3 a + b for the bundle's atom a and the partner's atom b
    };

    // The rows of `partners` from `first` to `last`, which have the rising numbers from `lowest` to `highest`.
    struct alignas(16) Range {
        int first, last, lowest, highest;
    };

    const Range* ranges;  // (bundle)
    const Partner* partners;

    // Returns the mask of the excluded pairs between two bundles.
    __device__ unsigned between(int own_number, int number) const {
        const Range range = ranges[own_number];
        if (number < range.lowest || number > range.highest) return 0;
        int first = range.first, last = range.last;
        while (first < last) {
            const int middle = first + (last - first) / 2;
            if (partners[middle].number < number) first = middle + 1;
            else last = middle;
        }
        return partners[first].number == number ? partners[first].excluded : 0;
    }
};

// What the pair kernels need of a bundle besides its atoms.
struct alignas(16) SortedBundle {
    BundleTraits traits;
    int number;
    float radius;  // of the sphere around its centre that holds its atoms
};

// A batch's bundles, in the order of the grid's slots. Mirrored in bundle_stage.py.
struct BundleGrid {
    Grid centres;
    SortedBundle* bundles;          // (slot)
    PositionCharge* atoms[BUNDLE];  // (slot), with positions that are relative to the centre
    unsigned* max_radii;            // (frame): the bits of the largest radius, as a float
};
