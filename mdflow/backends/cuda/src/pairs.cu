// The pair traversal: a warp for each cluster. A POTENTIAL says what a pair is worth, and a SINK where that goes.
// A COUNTING pass is launched once for each choice of LAYERS and ROWS among its frames; with none, it searches.
// A warp takes TURNS clusters, which share the cost of starting a block and of its final sums.

#include "search.cuh"
#include "sinks.cuh"
#include "switches.cuh"
#include "tiles.cuh"

using Form = POTENTIAL;

constexpr int WARPS = THREADS / WARP;

// Fewer registers spill a little, but hide more latency. On an H100 or H200, in float32, these are the fastest.
constexpr bool SHARED_VIRIAL = PER_ATOM && VIRIAL;
constexpr int RESIDENT_BLOCKS = sizeof(real) == 8 ? (SHARED_VIRIAL ? 2 : 4) : SHARED_VIRIAL ? 3 : FORCES ? 5 : 8;

// A count may have very many small terms, which a long sum in working precision would lose.
constexpr int VISITS_TO_SETTLE = 32;

// So many of a cluster's atoms at a time are evaluated with the second term, or without. A third of water's atoms
// have it. Single atoms would waste less, but leave nothing to overlap, and take 8% longer on an H100.
constexpr int STEP = 4;

// The pairs of a cluster with the neighbours that the lanes bring.
template <class Kind>
struct Visitor {
    const Kind& potential;
    const Exclusions& exclusions;
    const Lattice lattice;
    const Vector<Vec>& stretch;
    const real cutoff2;
    const Cluster& cluster;
    const int with_both;  // So many of the cluster's atoms have the potential's second term.
    SINK& sink;
    int visits = 0;

    __device__ void operator()(Atom neighbour, int partners) {
        const unsigned allowed = ((1u << partners) - 1) & ~cluster.excluded(exclusions, neighbour.member);
        #pragma unroll
        for (int own = 0; own < CLUSTER; own += STEP) {
            if (Kind::TERMS == 2 && own < with_both) add_pairs<Kind::TERMS>(own, neighbour, allowed);
            else add_pairs<1>(own, neighbour, allowed);
        }
        sink.finish_neighbour(neighbour.member);
        if (COUNTING && ++visits % VISITS_TO_SETTLE == 0) sink.settle_cluster(cluster);
    }

    template <int TERMS>
    __device__ void add_pairs(int first, Atom neighbour, unsigned allowed) {
        #pragma unroll
        for (int own = first; own < first + STEP; own++) {
            const Atom mine = cluster[own];
            Vec separation = mine.position - neighbour.position;
            if constexpr (LAYERS > 0) separation = nearest(lattice, separation);
            if constexpr (STRETCHED) {
                separation = stretch.x * separation.x + stretch.y * separation.y + stretch.z * separation.z;
            }
            const real r2 = dot(separation, separation);
            // Nearly always some lane counts, so a branch around the arithmetic would only add a tenth to the time.
            const bool counts = (allowed >> own & 1) && r2 < cutoff2;
            PairTerm term;
            if constexpr (TERMS == 2) term = potential.both(r2, mine, neighbour);
            else term = potential(r2, mine, neighbour);
            sink.template add_pair<TERMS>(own, counts, separation, term);
        }
    }
};

// A warp's shared memory.
struct Workspace {
    Cluster cluster;
    Queue queue;
    real stage[SINK::STAGE];
};

// The clusters are those of `grid`, and their neighbours lie in `searched`, which is the same unless the pass is SPLIT.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
pairs(Batch batch, Partials partials, Grid grid, Grid searched, const int* atoms, Exclusions exclusions, real cutoff,
      const int2* images, Vector<Vec> stretch, Form potential) {
    __shared__ Terrain terrain;
    __shared__ Workspace workspaces[WARPS];
    const int frame = blockIdx.y, warp = uniform(threadIdx.x / WARP);
    if (COUNTING && (images[frame].x != LAYERS || images[frame].y != ROWS)) return;
    if (threadIdx.x == 0) terrain.survey(searched, batch.boxes[frame], frame, cutoff);
    potential.prepare();
    __syncthreads();

    auto& [cluster, queue, stage] = workspaces[warp];
    SINK sink{batch, atoms, frame, stage, partials};
    #pragma unroll 1
    for (int turn = 0; turn < TURNS; turn++) {
        const int before = ((blockIdx.x * TURNS + turn) * WARPS + warp) * CLUSTER;
        const int first = frame * grid.count + before, size = min(CLUSTER, grid.count - before);
        if (size <= 0) break;
        const auto has_both = [](int type) { return Form::TERMS == 2 && type; };
        const int with_both = cluster.take(grid, exclusions, first, size, has_both);
        sink.begin_cluster(cluster);
        Visitor<Form> visit{potential, exclusions, terrain.lattice, stretch, cutoff * cutoff, cluster, with_both, sink};
        if constexpr (LAYERS > 0) visit_all(searched, frame, first, size, visit);
        else Search<Visitor<Form>>(searched, terrain, cluster, first, size, queue, visit).run();
        sink.settle_cluster(cluster);
    }
    sink.finish_warp();
}
