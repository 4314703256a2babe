// The matrix of energies between groups, as `Groups` in mdflow/model/terms.py defines it.

#include "wide_sum.cuh"

// Mirrored as a part of `Batch.argument` in batch.py.
struct GroupMatrix {
    // The row and the column in which a label counts, or -1 for none.
    struct Place {
        int row, column;
    };

    // The limit of each entry's `WideSum`. An entry can take 2^30 numbers below it.
    static constexpr double LIMIT = 1ll << 32;

    // How many pairs of labels a warp sums across its lanes before each lane adds by itself.
    // The lanes mostly hold one or two pairs of labels, whose additions would queue up at one address. Where they hold
    // many, the addresses differ, and summing first costs more than it saves. On an H100, one round is 7% slower for
    // three groups, and four are 6% slower for a residue matrix.
    static constexpr int ROUNDS = 2;

    WideSum* entries;     // (frame, row, column)
    const int* labels;    // (atom)
    const Place* places;  // (label)
    int rows, columns;

    // Adds each lane's energy, which is that of pairs of atoms with the lane's two labels. Whole warps call this.
    __device__ void accumulate(int frame, int label, int other, double energy) const {
        bool pending = energy != 0;
        #pragma unroll 1
        for (int round = 0; round < ROUNDS; round++) {
            const int leader = __ffs(__ballot_sync(ALL_LANES, pending)) - 1;
            if (leader < 0) return;
            const int leader_label = __shfl_sync(ALL_LANES, label, leader),
                      leader_other = __shfl_sync(ALL_LANES, other, leader);
            const bool matches = pending && label == leader_label && other == leader_other;
            const double total = warp_sum(matches ? energy : 0);
            if (lane() == leader) add_to_entries(frame, label, other, total);
            pending &= !matches;
        }
        if (pending) add_to_entries(frame, label, other, energy);
    }

private:
    __device__ void add_to_entries(int frame, int label, int other, double energy) const {
        const auto add = [&](int row, int column) {
            if (row >= 0 && column >= 0) entries[(int64(frame) * rows + row) * columns + column].add(energy, LIMIT);
        };
        add(places[label].row, places[other].column);
        if (label != other) add(places[other].row, places[label].column);
    }
};
