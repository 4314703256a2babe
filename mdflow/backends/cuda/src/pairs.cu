// The pair traversal: a warp for each cluster. A POTENTIAL says what a pair is worth, and a sink where that goes.

#include "batch.cuh"
#include "exclusions.cuh"
#include "potentials.cuh"
#include "search.cuh"

constexpr int WARPS = THREADS / WARP;

// Fewer registers spill a little, but hide more latency. On an H200, in float32, these are about a tenth faster than
// the compiler's own choice.
constexpr int RESIDENT_BLOCKS = sizeof(real) == 8 ? 4 : FORCES ? 6 : 8;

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

// Sums energy, virial and forces. A lane adds its hundred or so pairs in working precision.
struct TotalsSink {
    const Batch& batch;
    const int* atoms;
    const int frame;
    Tally<real> tally = {};
    Vec on_own[CLUSTER] = {};
    Vec on_neighbour = {};

    __device__ void add_pair(int own, Vec separation, PairTerm term) {
        const Vec force = separation * term.scale;
        tally.add_energy(term.energy);
        tally.add_virial(separation, force);
        if constexpr (FORCES) {
            on_own[own] += force;
            on_neighbour += -force;
        }
    }

    __device__ void finish_neighbour(int member) {
        if constexpr (FORCES) {
            batch.add_force(frame, atoms[member], on_neighbour);
            on_neighbour = {};
        }
    }

    __device__ void finish_cluster(const Cluster& cluster) {
        if constexpr (FORCES) {
            Vec mine = {};
            #pragma unroll
            for (int own = 0; own < CLUSTER; own++) {
                const Vec total = {warp_sum(on_own[own].x), warp_sum(on_own[own].y), warp_sum(on_own[own].z)};
                if (lane() == own) mine = total;
            }
            if (lane() < CLUSTER) batch.add_force(frame, atoms[cluster.members[lane()]], mine);
        }
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
pairs(Batch batch, double* partials, Grid grid, const int* atoms, Exclusions exclusions, POTENTIAL potential, real cutoff) {
    __shared__ Cluster clusters[WARPS];
    __shared__ Queue queues[WARPS];
    Cluster& cluster = clusters[threadIdx.x / WARP];
    const int frame = blockIdx.y, before = thread_in_frame() / WARP * CLUSTER;
    const int first = frame * grid.count + before, size = min(CLUSTER, grid.count - before);
    TotalsSink sink{batch, atoms, frame};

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
