// The pair traversal: a warp for each cluster. A POTENTIAL says what a pair is worth, and a sink where that goes.

#include "batch.cuh"
#include "exclusions.cuh"
#include "potentials.cuh"
#include "search.cuh"

constexpr int WARPS = THREADS / WARP;

// Fewer registers spill a little, but hide more latency. On an H100 or H200, in float32, these are the fastest.
constexpr int RESIDENT_BLOCKS = sizeof(real) == 8 ? (PER_ATOM ? 2 : 4) : PER_ATOM ? 3 : FORCES ? 7 : 8;

// A warp's own atoms, in shared memory.
struct Cluster {
    Point points[CLUSTER];
    Window windows[CLUSTER];
    int members[CLUSTER];

    // A bit for each of them that excludes the other atom. Few lie in any window, so the first loop is usually all.
    __device__ unsigned excluded(const Exclusions& exclusions, int other) const {
        unsigned suspects = 0, found = 0;
        #pragma unroll
        for (int own = 0; own < CLUSTER; own++) suspects |= windows[own].spans(other) << own;
        for (; suspects; suspects &= suspects - 1) {
            const int own = __ffs(suspects) - 1;
            found |= exclusions.excludes(windows[own], members[own], other) << own;
        }
        return found;
    }
};

// Sums the totals, and the forces and shares that are wanted. A lane adds its hundred or so pairs in working precision.
struct Sink {
    static constexpr int STAGE = PER_ATOM ? WARP * ALL_COMPONENTS : 1;

    const Batch& batch;
    const int* atoms;
    const int frame;
    real* stage;
    Tally<real> tally = {};
    Vec on_own[CLUSTER] = {}, on_neighbour = {};
    Share of_own[CLUSTER] = {}, of_neighbour = {};

    __device__ void add_pair(int own, Vec separation, PairTerm term) {
        const Vec force = separation * term.scale;
        const auto add = [&](Share& share) {
            share.add_energy(term.energy);
            share.add_virial(separation, force);
        };
        add(PER_ATOM ? of_neighbour : tally);
        if constexpr (PER_ATOM) add(of_own[own]);
        if constexpr (FORCES) {
            on_own[own] += force;
            on_neighbour += -force;
        }
    }

    __device__ void finish_neighbour(int member) {
        if constexpr (PER_ATOM) tally.add(of_neighbour);
        hand_in(member, on_neighbour, of_neighbour);
        on_neighbour = {};
        of_neighbour = {};
    }

    __device__ void finish_cluster(const Cluster& cluster) {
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
                for (int k = 0; k < ALL_COMPONENTS; k++) collect(share.sums[k], of_own[own].sums[k]);
            }
        }
        hand_in(cluster.members[lane() % CLUSTER], force, share);
    }

    // Whole warps call this. A pair's energy and virial go in halves to its atoms.
    __device__ void hand_in(int member, Vec force, const Share& of_pairs) {
        batch.add_force(frame, atoms[member], force);
        if constexpr (PER_ATOM) add_together(batch.shares + batch.index(frame, 0), atoms[member], of_pairs.part(0.5).sums, stage);
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
pairs(Batch batch, double* partials, Grid grid, const int* atoms, Exclusions exclusions, POTENTIAL potential, real cutoff) {
    __shared__ Cluster clusters[WARPS];
    __shared__ Queue queues[WARPS];
    __shared__ real stages[WARPS][Sink::STAGE];
    Cluster& cluster = clusters[threadIdx.x / WARP];
    const int frame = blockIdx.y, before = thread_in_frame() / WARP * CLUSTER;
    const int first = frame * grid.count + before, size = min(CLUSTER, grid.count - before);
    Sink sink{batch, atoms, frame, stages[threadIdx.x / WARP]};

    if (size > 0) {
        // A short last cluster repeats its last atom, which the search gives no partners.
        const int slot = first + min(lane() % CLUSTER, size - 1);
        const Point point = grid.points[slot];
        if (lane() < CLUSTER) {
            cluster.points[lane()] = point;
            cluster.members[lane()] = grid.members[slot];
            cluster.windows[lane()] = exclusions.windows[grid.members[slot]];
        }

        const real cutoff2 = cutoff * cutoff;
        auto visit = [&](Point neighbour, int member, int partners) {
            const unsigned allowed = ((1u << partners) - 1) & ~cluster.excluded(exclusions, member);
            #pragma unroll
            for (int own = 0; own < CLUSTER; own++) {
                const Point mine = cluster.points[own];
                const Vec separation = mine.position - neighbour.position;
                const real r2 = dot(separation, separation);
                if (r2 < cutoff2 && (allowed >> own & 1)) {
                    sink.add_pair(own, separation, potential(r2, mine.value, neighbour.value));
                }
            }
            sink.finish_neighbour(member);
        };
        const Box& box = batch.boxes[frame];
        Search<decltype(visit)>(grid, box, frame, first, size, point.position, cutoff, queues[threadIdx.x / WARP], visit).run(box);
        sink.finish_cluster(cluster);
    }
    sink.tally.store(partials, frame);
}
