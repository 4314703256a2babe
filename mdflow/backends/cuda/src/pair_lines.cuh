// The accumulator with which the pair kernel divides the pairs' virials among slabs.
//
// A line's *density* is its tensor over its extent along the slabs' normal. It is added at the line's upper atom and
// subtracted at its lower one, and densities.cu then takes each atom's sum to the slabs below the atom. That leaves out
// a constant for the lines that cross the cell's face, which the total virial fixes.
//
// A density times the normal is the pair's force, so the forces need no sums of their own.

#include "accumulators.cuh"
#include "slab_sums.cuh"

// Mirrored in `_targets` of pairs.py, and `pair_lines` of lines.py.
struct LineTargets {
    Partials partials;
    FixedSums<UPPER>* densities;  // (slot)
    SlabSums slabs;
    real min_rise;  // in nm; see MIN_RISE in mdflow/model/lines.py
};

// Keeps the compiler from putting a sum off until after the level lines, which would hold all its terms in registers.
__device__ inline void compute_now(float& sum) { asm volatile("" : "+f"(sum)); }
__device__ inline void compute_now(double& sum) { asm volatile("" : "+d"(sum)); }

// In float32 this is one instruction, which is right to the last bit but one.
__device__ inline float reciprocal(float value) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
}
__device__ inline double reciprocal(double value) { return 1 / value; }

struct LineAccumulator {
    static constexpr int STAGE = WARP * CLUSTER;

    const Batch& batch;
    const int* atoms;
    const int frame;
    real (&stage)[STAGE];  // holds the level lines' scales as (own, lane), and then serves `add_coalesced`
    const LineTargets& targets;
    const Vec normal = targets.slabs.normal();
    const Cluster* cluster = nullptr;
    unsigned level_lines = 0;  // a bit for each of the cluster's atoms
    EnergyVirial<double> total_first = {}, total_second = {};
    Contribution cluster_sum = {}, cluster_second = {}, own_sums[CLUSTER] = {}, neighbour_sum = {};

    __device__ void begin_cluster(const Cluster& begun) { cluster = &begun; }

    template <int TERMS>
    __device__ void add_pair(int own, bool counts, Vec separation, PairTerm term) {
        const Vec force = separation * (counts ? term.scale : 0);
        if (counts) cluster_sum.add_energy(term.energy);
        if (TERMS == 2 && counts) cluster_second.add_energy(term.second_energy);
        const real rise = dot(separation, normal);
        const bool is_level = fabs(rise) < targets.min_rise;
        if (is_level && counts) {
            stage[own * WARP + lane()] = term.scale;
            level_lines |= 1u << own;
        }
        const Vec density = force * (is_level ? 0 : reciprocal(rise));
        cluster_sum.add_virial(separation, force);
        own_sums[own].add_virial(separation, density);
        neighbour_sum.add_virial(separation, -density);
        compute_now(cluster_sum.sums[0]);
        compute_now(cluster_second.sums[0]);
        #pragma unroll
        for (int k = 1; k <= UPPER; k++) {
            compute_now(own_sums[own].sums[k]);
            compute_now(cluster_sum.sums[k]);
            compute_now(neighbour_sum.sums[k]);
        }
    }

    __device__ void finish_neighbour(const Atom& neighbour) {
        __syncwarp();
        while (const unsigned waiting = __ballot_sync(ALL_LANES, level_lines)) {
            add_level_line(neighbour, __ffs(waiting) - 1);
        }
        __syncwarp();
        add_coalesced(targets.densities, neighbour.slot, neighbour_sum.sums + 1, stage);
        neighbour_sum = {};
    }

    // Adds one level line of the lane `source` straight to its slabs and to the forces, with a lane for each component.
    // About one pair in a thousand is level.
    __device__ void add_level_line(const Atom& neighbour, int source) {
        const auto fetched = [=](auto value) { return __shfl_sync(ALL_LANES, value, source); };
        const int own = __ffs(fetched(level_lines)) - 1, atom = atoms[fetched(neighbour.member)];
        const int slot = fetched(neighbour.slot);
        const Vec start = {fetched(neighbour.position.x), fetched(neighbour.position.y), fetched(neighbour.position.z)};
        if (lane() == source) level_lines &= level_lines - 1;
        if (lane() >= UPPER) return;
        const SlabSums& slabs = targets.slabs;
        const Vec separation = cluster->atoms[own].position - start, force = separation * stage[own * WARP + source];
        const DoubleVec arm = separation.as<double>();
        const double value = symmetric_product(arm, force.as<double>(), lane());
        slabs.add_line(slabs.coordinate(atom), dot(arm, slabs.gradients[frame]), lane(), value);
        if (lane() >= 2) return;
        const int entry = TILE ? (lane() ? slot : cluster->slots[own]) : lane() ? atom : atoms[cluster->members[own]];
        batch.add_force(TILE ? 0 : frame, entry, lane() ? -force : force);
    }

    __device__ void flush_cluster(const Cluster& flushed) {
        real density[UPPER];
        #pragma unroll
        for (int k = 0; k < UPPER; k++) density[k] = cluster_totals([&](int own) { return own_sums[own].sums[k + 1]; });
        if (lane() % LANES_PER_ATOM == 0) targets.densities[flushed.slots[lane() / LANES_PER_ATOM]].add(density);
        #pragma unroll
        for (int own = 0; own < CLUSTER; own++) own_sums[own] = {};
        total_first.add(cluster_sum);
        total_second.add(cluster_second);
        cluster_sum = cluster_second = {};
    }

    __device__ void finish_warp() const { targets.partials.store(total_first, total_second, frame); }
};

// The kernel's argument that says where an accumulator's sums go.
template <class Accumulator>
struct TargetsOf {
    using Type = Partials;
    static constexpr bool LINES = false;
};

template <>
struct TargetsOf<LineAccumulator> {
    using Type = LineTargets;
    static constexpr bool LINES = true;
};
