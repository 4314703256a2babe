// Accumulators, which sum the results of the pair kernel. Each lane has its own.
//
// For each cluster, the kernel calls `begin_cluster`, then `add_pair` for each pair and `finish_neighbour` for each
// neighbour, and then `flush_cluster`, which a long pass also calls in between. `finish_warp` comes last. All but
// `add_pair` are called by whole warps. The term of a pair that does not count may be any number, or NaN.
// STAGE is the number of reals of shared memory that a warp's accumulators need.

#include "batch.cuh"
#include "cluster.cuh"
#include "potentials.cuh"

// The lanes among which `cluster_totals` leaves each of a cluster's atoms.
constexpr int LANES_PER_ATOM = WARP / CLUSTER;

// Sums `part(own)` over the warp for each of a cluster's atoms, and returns the total of the atom number
// `lane() / LANES_PER_ATOM`. In each step, two lanes that hold the same atoms each take over half of them.
template <class Part>
__device__ real cluster_totals(Part part) {
    real parts[CLUSTER];
    #pragma unroll
    for (int own = 0; own < CLUSTER; own++) parts[own] = part(own);
    #pragma unroll
    for (int half = CLUSTER / 2; half; half /= 2) {
        const bool takes_upper = lane() & LANES_PER_ATOM * half;
        #pragma unroll
        for (int own = 0; own < half; own++) {
            const real lower = parts[own], upper = parts[own + half];
            const real received = __shfl_xor_sync(ALL_LANES, takes_upper ? lower : upper, LANES_PER_ATOM * half);
            parts[own] = (takes_upper ? upper : lower) + received;
        }
    }
    return warp_sum<LANES_PER_ATOM>(parts[0]);
}

// Sums the energy and virial, and any forces and per-atom shares. A lane adds a cluster's hundred or so pairs in
// working precision, and the clusters in double precision.
struct TotalsAccumulator {
    static constexpr int STAGE = WARP * (1 + (PER_ATOM && VIRIAL ? COMPONENTS : 3));
    // Whether the virial is taken from the atoms' positions and total forces, which costs less than taking it from each
    // pair. The positions are relative to the cluster's first atom. A counting pass has another image for each pair.
    static constexpr bool VIRIAL_BY_ATOM = FORCES && !PER_ATOM && !COUNTING;

    const Batch& batch;
    const int* atoms;
    const int frame;
    real (&stage)[STAGE];
    const Partials& partials;
    EnergyVirial<double> total_first = {}, total_second = {};
    EnergyVirial<real> cluster_sum = {}, cluster_second = {};
    Vec own_forces[CLUSTER] = {}, neighbour_force = {};
    Contribution own_sums[CLUSTER] = {}, neighbour_sum = {};
    const Vec* origin = nullptr;

    __device__ void begin_cluster(const Cluster& cluster) { origin = &cluster.atoms[0].position; }

    template <int TERMS>
    __device__ void add_pair(int own, bool counts, Vec separation, PairTerm term) {
        const Vec force = separation * (counts ? term.scale : 0);
        if (counts) cluster_sum.add_energy(term.energy);
        if (TERMS == 2 && counts) cluster_second.add_energy(term.second_energy);
        if constexpr (PER_ATOM) {
            const real energy = !counts ? 0 : TERMS == 2 ? term.energy + term.second_energy : term.energy;
            neighbour_sum.add_energy(energy);
            neighbour_sum.add_virial(separation, force);
            own_sums[own].add_energy(energy);
            own_sums[own].add_virial(separation, force);
        } else if constexpr (!VIRIAL_BY_ATOM) {
            cluster_sum.add_virial(separation, force);
        }
        if (FORCES && counts) {
            own_forces[own] = multiply_add(separation, term.scale, own_forces[own]);
            neighbour_force = multiply_add(separation, -term.scale, neighbour_force);
        }
    }

    __device__ void finish_neighbour(const Atom& neighbour) {
        if constexpr (PER_ATOM) {
            #pragma unroll
            for (int k = 1; k < COMPONENTS; k++) cluster_sum.sums[k] += neighbour_sum.sums[k];
        }
        if constexpr (VIRIAL_BY_ATOM) cluster_sum.add_virial(neighbour.position - *origin, neighbour_force);
        add_to_atom(neighbour, neighbour_force, neighbour_sum);
        neighbour_force = {};
        neighbour_sum = {};
    }

    __device__ void flush_cluster(const Cluster& cluster) {
        Vec force = {};
        Contribution share;
        const bool keeps = lane() % LANES_PER_ATOM == 0;
        const auto kept_total = [=](auto part) {
            const real total = cluster_totals(part);
            return keeps ? total : 0;
        };
        if constexpr (FORCES) {
            force.x = kept_total([&](int own) { return own_forces[own].x; });
            force.y = kept_total([&](int own) { return own_forces[own].y; });
            force.z = kept_total([&](int own) { return own_forces[own].z; });
        }
        #pragma unroll
        for (int k = 0; k < (PER_ATOM ? COMPONENTS : 0); k++) {
            share.sums[k] = kept_total([&](int own) { return own_sums[own].sums[k]; });
        }
        const Atom atom = cluster[lane() / LANES_PER_ATOM];
        if constexpr (VIRIAL_BY_ATOM) cluster_sum.add_virial(atom.position - *origin, force);
        add_to_atom(atom, force, share);
        #pragma unroll
        for (int own = 0; own < CLUSTER; own++) {
            own_forces[own] = {};
            own_sums[own] = {};
        }
        total_first.add(cluster_sum);
        total_second.add(cluster_second);
        cluster_sum = cluster_second = {};
    }

    __device__ void finish_warp() const { partials.store(total_first, total_second, frame); }

    // Adds to one atom's sums in the batch. It gets half of its pairs' energy and virial. Whole warps call this.
    __device__ void add_to_atom(const Atom& atom, Vec force, const Contribution& pair_sum) {
        const int row = TILE ? 0 : frame, entry = TILE ? atom.slot : atoms[atom.member];
        const real components[] = {force.x, force.y, force.z};
        if constexpr (FORCES) add_coalesced(batch.forces + batch.index(row, 0), entry, components, stage);
        if constexpr (PER_ATOM) {
            add_coalesced(batch.shares + batch.index(row, 0), entry, pair_sum.scaled(0.5).sums, stage);
        }
    }
};

// Sums energies into the group matrix, by the atoms' labels. Most pairs lie within one large group, so a lane keeps the
// sum of those whose atoms both have the cluster's first label until the flush, and adds only the others as they come.
struct GroupAccumulator {
    static constexpr int STAGE = 1;

    const Batch& batch;
    const int* atoms;
    const int frame;
    real (&stage)[STAGE];
    const Partials& partials;
    int own_label = 0, first_label = 0;
    real energies[CLUSTER] = {}, first_label_energy = 0;

    __device__ void begin_cluster(const Cluster& cluster) {
        own_label = batch.group_matrix.labels[atoms[cluster.members[lane() % CLUSTER]]];
        first_label = __shfl_sync(ALL_LANES, own_label, 0);
    }

    template <int TERMS>
    __device__ void add_pair(int own, bool counts, Vec separation, PairTerm term) {
        energies[own] = counts ? term.energy : 0;
    }

    __device__ void finish_neighbour(const Atom& neighbour) {
        const int other = batch.group_matrix.labels[atoms[neighbour.member]];
        for (unsigned remaining = (1u << CLUSTER) - 1; remaining;) {
            const int label = __shfl_sync(ALL_LANES, own_label, __ffs(remaining) - 1);
            const unsigned same_label = __ballot_sync(ALL_LANES, own_label == label);
            real energy = 0;
            #pragma unroll
            for (int own = 0; own < CLUSTER; own++) energy += same_label >> own & 1 ? energies[own] : 0;
            const bool kept = label == first_label && other == first_label;
            if (kept) first_label_energy += energy;
            if (!__all_sync(ALL_LANES, kept)) batch.group_matrix.accumulate(frame, label, other, kept ? 0 : energy);
            remaining &= ~same_label;
        }
    }

    __device__ void flush_cluster(const Cluster& cluster) {
        batch.group_matrix.accumulate(frame, first_label, first_label, first_label_energy);
        first_label_energy = 0;
    }

    __device__ void finish_warp() const {}
};
