// Energies between groups, as `Groups` in mdflow/model/work.py defines them.

#include "wide_sum.cuh"

// Mirrored in batch.py.
struct Ledger {
    struct Place {
        int row, column;
    };

    // An entry may take 2^30 numbers below this.
    static constexpr double LIMIT = 1ll << 32;

    // A warp's lanes mostly hold one or two pairs of labels, whose additions would queue up at one address. Where they
    // hold many, the addresses differ, and summing first costs more than it saves. On an H100, one round is 7%
    // slower for three groups, and four are 6% slower for a residue matrix.
    static constexpr int ROUNDS = 2;

    WideSum* entries;     // (frame, row, column)
    const int* labels;    // (atom)
    const Place* places;  // (label)
    int rows, columns;

    // Whole warps call this, each lane with the energy of pairs of atoms that have its two labels.
    __device__ void book(int frame, int label, int other, double energy) const {
        bool waiting = energy != 0;
        #pragma unroll 1
        for (int round = 0; round < ROUNDS; round++) {
            const int leader = __ffs(__ballot_sync(ALL_LANES, waiting)) - 1;
            if (leader < 0) return;
            const int its_label = __shfl_sync(ALL_LANES, label, leader), its_other = __shfl_sync(ALL_LANES, other, leader);
            const bool joins = waiting && label == its_label && other == its_other;
            const double total = warp_sum(joins ? energy : 0);
            if (lane() == leader) enter(frame, label, other, total);
            waiting &= !joins;
        }
        if (waiting) enter(frame, label, other, energy);
    }

private:
    __device__ void enter(int frame, int label, int other, double energy) const {
        const auto add = [&](int row, int column) {
            if (row >= 0 && column >= 0) entries[(int64(frame) * rows + row) * columns + column].add(energy, LIMIT);
        };
        add(places[label].row, places[other].column);
        if (label != other) add(places[other].row, places[label].column);
    }
};
