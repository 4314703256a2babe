// The pair traversal: a warp for each cluster. A POTENTIAL says what a pair is worth, and a SINK where that goes.

#include "search.cuh"
#include "sinks.cuh"

constexpr int WARPS = THREADS / WARP;

// Fewer registers spill a little, but hide more latency. On an H100 or H200, in float32, these are the fastest.
constexpr int RESIDENT_BLOCKS = sizeof(real) == 8 ? (PER_ATOM ? 2 : 4) : PER_ATOM ? 3 : FORCES ? 7 : 8;

// The clusters are those of `grid`, and their neighbours lie in `searched`, which is the same unless the pass is SPLIT.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
pairs(Batch batch, double* partials, Grid grid, Grid searched, const int* atoms, Exclusions exclusions,
      POTENTIAL potential, real cutoff) {
    __shared__ Cluster clusters[WARPS];
    __shared__ Queue queues[WARPS];
    __shared__ real stages[WARPS][SINK::STAGE];
    Cluster& cluster = clusters[threadIdx.x / WARP];
    const int frame = blockIdx.y, before = thread_in_frame() / WARP * CLUSTER;
    const int first = frame * grid.count + before, size = min(CLUSTER, grid.count - before);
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
        Queue& queue = queues[threadIdx.x / WARP];
        Search<decltype(visit)>(searched, box, frame, first, size, point.position, cutoff, queue, visit).run(box);
        sink.finish_cluster(cluster);
    }
    sink.finish_warp();
}
