// Where the pair traversal's terms go. A sink is a lane's, and all its functions but `add_pair` are called by whole
// warps. The term of a pair that does not count may be any number, or NaN. `settle_cluster` empties what is held for
// the cluster, which a long pass does more than once.

#include "batch.cuh"
#include "cluster.cuh"
#include "potentials.cuh"

// Where the warps leave their totals: the first term's energy with the whole virial, and any second term's energy.
struct Partials {
    double *first, *second;
};

// Sums the totals, and the forces and shares that are wanted. A lane adds a cluster's hundred or so pairs in working
// precision.
struct Totals {
    static constexpr int STAGE = PER_ATOM ? WARP * COMPONENTS : 1;

    const Batch& batch;
    const int* atoms;
    const int frame;
    real* stage;
    const Partials& partials;
    Tally<double> settled = {}, settled_second = {};
    Tally<real> tally = {}, second = {};
    Vec on_own[CLUSTER] = {}, on_neighbour = {};
    Share of_own[CLUSTER] = {}, of_neighbour = {};

    __device__ void begin_cluster(const Cluster& cluster) {}

    template <int TERMS>
    __device__ void add_pair(int own, bool counts, Vec separation, PairTerm term) {
        const Vec force = separation * (counts ? term.scale : 0);
        if (counts) tally.add_energy(term.energy);
        if (TERMS == 2 && counts) second.add_energy(term.second_energy);
        if constexpr (PER_ATOM) {
            const real energy = !counts ? 0 : TERMS == 2 ? term.energy + term.second_energy : term.energy;
            of_neighbour.add_energy(energy);
            of_neighbour.add_virial(separation, force);
            of_own[own].add_energy(energy);
            of_own[own].add_virial(separation, force);
        } else {
            tally.add_virial(separation, force);
        }
        if constexpr (FORCES) {
            on_own[own] += force;
            on_neighbour += -force;
        }
    }

    __device__ void finish_neighbour(int member) {
        if constexpr (PER_ATOM) {
            #pragma unroll
            for (int k = 1; k < COMPONENTS; k++) tally.sums[k] += of_neighbour.sums[k];
        }
        hand_in(member, on_neighbour, of_neighbour);
        on_neighbour = {};
        of_neighbour = {};
    }

    __device__ void settle_cluster(const Cluster& cluster) {
        Vec force = {};
        Share share;
        #pragma unroll
        for (int own = 0; own < CLUSTER; own++) {
            const auto collect = [&](real& mine, real part) {
                const real total = warp_sum(part);
                if (lane() == own) mine = total;
            };
            if constexpr (FORCES) {
                collect(force.x, on_own[own].x);
                collect(force.y, on_own[own].y);
                collect(force.z, on_own[own].z);
            }
            if constexpr (PER_ATOM) {
                #pragma unroll
                for (int k = 0; k < COMPONENTS; k++) collect(share.sums[k], of_own[own].sums[k]);
            }
            on_own[own] = {};
            of_own[own] = {};
        }
        hand_in(cluster.members[lane() % CLUSTER], force, share);
        settled.add(tally);
        settled_second.add(second);
        tally = second = {};
    }

    __device__ void finish_warp() const {
        settled.store(partials.first, frame);
        if (partials.second) settled_second.store<1>(partials.second, frame);
    }

    // Whole warps call this. A pair's energy and virial go in halves to its atoms.
    __device__ void hand_in(int member, Vec force, const Share& of_pairs) {
        batch.add_force(frame, atoms[member], force);
        if constexpr (PER_ATOM) add_together(batch.shares + batch.index(frame, 0), atoms[member], of_pairs.part(0.5).sums, stage);
    }
};

// Sums energies by the atoms' labels. Most pairs lie within one large group, so a lane keeps those whose atoms both
// have the cluster's first label until the end, and books only the others as they come.
struct ByGroup {
    static constexpr int STAGE = 1;

    const Batch& batch;
    const int* atoms;
    const int frame;
    real* stage;
    const Partials& partials;
    int own_label = 0, home = 0;
    real energies[CLUSTER] = {}, at_home = 0;

    __device__ void begin_cluster(const Cluster& cluster) {
        own_label = batch.ledger.labels[atoms[cluster.members[lane() % CLUSTER]]];
        home = __shfl_sync(ALL_LANES, own_label, 0);
    }

    template <int TERMS>
    __device__ void add_pair(int own, bool counts, Vec separation, PairTerm term) {
        energies[own] = counts ? term.energy : 0;
    }

    __device__ void finish_neighbour(int member) {
        const int other = batch.ledger.labels[atoms[member]];
        for (unsigned left = (1u << CLUSTER) - 1; left;) {
            const int label = __shfl_sync(ALL_LANES, own_label, __ffs(left) - 1);
            const unsigned alike = __ballot_sync(ALL_LANES, own_label == label);
            real energy = 0;
            #pragma unroll
            for (int own = 0; own < CLUSTER; own++) energy += alike >> own & 1 ? energies[own] : 0;
            const bool kept = label == home && other == home;
            if (kept) at_home += energy;
            if (!__all_sync(ALL_LANES, kept)) batch.ledger.book(frame, label, other, kept ? 0 : energy);
            left &= ~alike;
        }
    }

    __device__ void settle_cluster(const Cluster& cluster) {
        batch.ledger.book(frame, home, home, at_home);
        at_home = 0;
    }

    __device__ void finish_warp() const {}
};
