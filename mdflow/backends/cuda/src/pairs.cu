// The pair traversal: a warp for each cluster. A POTENTIAL says what a pair is worth, and a SINK where that goes.
// A COUNTING pass is launched once for each choice of LAYERS and ROWS among its frames; with none, it searches.

#include "search.cuh"
#include "sinks.cuh"
#include "switches.cuh"
#include "tiles.cuh"

constexpr int WARPS = THREADS / WARP;

// Fewer registers spill a little, but hide more latency. On an H100 or H200, in float32, these are the fastest.
constexpr bool SHARED_VIRIAL = PER_ATOM && VIRIAL;
constexpr int RESIDENT_BLOCKS = sizeof(real) == 8 ? (SHARED_VIRIAL ? 2 : 4) : SHARED_VIRIAL ? 3 : FORCES ? 7 : 8;

// A count may have very many small terms, which a long sum in working precision would lose.
constexpr int VISITS_TO_SETTLE = 32;

// The clusters are those of `grid`, and their neighbours lie in `searched`, which is the same unless the pass is SPLIT.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
pairs(Batch batch, double* partials, Grid grid, Grid searched, const int* atoms, Exclusions exclusions,
      real cutoff, const int2* images, Vector<Vec> stretch, POTENTIAL potential) {
    __shared__ Cluster clusters[WARPS];
    __shared__ Queue queues[WARPS];
    __shared__ real stages[WARPS][SINK::STAGE];
    Cluster& cluster = clusters[threadIdx.x / WARP];
    const int frame = blockIdx.y, before = thread_in_frame() / WARP * CLUSTER;
    const int first = frame * grid.count + before, size = min(CLUSTER, grid.count - before);
    if (COUNTING && (images[frame].x != LAYERS || images[frame].y != ROWS)) return;
    SINK sink{batch, atoms, frame, stages[threadIdx.x / WARP], partials};

    if (size > 0) {
        // A short last cluster repeats its last atom, which the search gives no partners.
        const int slot = first + min(lane() % CLUSTER, size - 1);
        const Point point = grid.points[slot];
        if (lane() < CLUSTER) {
            cluster.points[lane()] = point;
            cluster.members[lane()] = grid.members[slot];
            cluster.windows[lane()] = exclusions.windows[grid.members[slot]];
        }
        __syncwarp();
        sink.begin_cluster(grid.members[slot]);

        const Box& box = batch.boxes[frame];
        const Lattice lattice(box);
        const real cutoff2 = cutoff * cutoff;
        int visits = 0;
        auto visit = [&](Point neighbour, int member, int partners) {
            const unsigned allowed = ((1u << partners) - 1) & ~cluster.excluded(exclusions, member);
            #pragma unroll
            for (int own = 0; own < CLUSTER; own++) {
                const Point mine = cluster.points[own];
                Vec separation = mine.position - neighbour.position;
                if constexpr (LAYERS > 0) separation = lattice.nearest(separation);
                if constexpr (STRETCHED) {
                    separation = stretch.x * separation.x + stretch.y * separation.y + stretch.z * separation.z;
                }
                const real r2 = dot(separation, separation);
                if (r2 < cutoff2 && (allowed >> own & 1)) {
                    sink.add_pair(own, separation, potential(r2, mine.value, neighbour.value));
                }
            }
            sink.finish_neighbour(member);
            if (COUNTING && ++visits % VISITS_TO_SETTLE == 0) sink.settle_cluster(cluster);
        };
        if constexpr (LAYERS > 0) {
            visit_all(searched, frame, first, size, visit);
        } else {
            Queue& queue = queues[threadIdx.x / WARP];
            Search<decltype(visit)>(searched, box, frame, first, size, point.position, cutoff, queue, visit).run(box);
        }
        sink.settle_cluster(cluster);
    }
    sink.finish_warp();
}
