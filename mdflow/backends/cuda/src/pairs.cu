// The pair kernel. A warp loads a cluster of atoms, finds its neighbours and evaluates the pairs at once.
//
// Options:
// - POTENTIAL: a struct of potentials.cuh or switches.cuh, which gives a pair's energy and force.
// - ACCUMULATOR: a struct of accumulators.cuh, which sums them.
//   histogram.cuh has a potential and an accumulator that count the pairs by their distance instead.
//   pair_lines.cuh has an accumulator that divides their virials among slabs.
// - SPLIT: only pairs between two sides count.
// - STRETCHED: each pair's vector is multiplied by the matrix `stretch`.
// - COUNTING: a pair counts once, at its nearest image. Such a pass is launched once for each choice of LAYERS and ROWS
//   among its frames (see all_pairs.cuh). If they are 0, it searches the grid like any other pass.
// - TILE: the grids hold one tile's atoms and ghosts, and only its own atoms form clusters. The per-atom sums then have
//   an entry for each slot, and not for each atom of each frame.
// - CLUSTERS_PER_WARP: the clusters that a warp takes, which share the cost of starting a block and of its final sums.

#include "search.cuh"
#include "accumulators.cuh"
#include "all_pairs.cuh"
#include "histogram.cuh"
#include "pair_lines.cuh"
#include "switches.cuh"
#include "tiles.cuh"

using ChosenPotential = POTENTIAL;

constexpr Look LOOK = SPLIT ? Look::ALL_AROUND : Look::FORWARDS;

constexpr bool ATOM_VIRIAL = PER_ATOM && VIRIAL, LINES = TargetsOf<ACCUMULATOR>::LINES;

// Blocks for each multiprocessor. More blocks leave fewer registers and spill a little, but hide more latency. On an
// H100 or H200, in float32, these are the fastest.
constexpr int RESIDENT_BLOCKS =
    sizeof(real) == 8 ? (ATOM_VIRIAL || LINES ? 2 : 4) : ATOM_VIRIAL ? 3 : LINES ? 4 : FORCES ? 7 : 8;

// A counting pass flushes its sums to double precision after this many rounds of 32 neighbours. It may have very many
// small terms, which a long sum in working precision would lose.
constexpr int ROUNDS_PER_FLUSH = 32;

// A cluster's atoms are evaluated this many at a time, either all with the potential's second term or all without. A
// third of water's atoms have it. Single atoms would waste less, but leave nothing to overlap, and take 8% longer on an
// H100.
constexpr int ATOMS_PER_STEP = 4;

// Evaluates the pairs between a cluster and one neighbour in each lane.
template <class PairPotential>
struct PairEvaluator {
    const PairPotential& potential;
    const Grid& searched;
    const Exclusions& exclusions;
    const Lattice lattice;
    const Vector<Vec>& stretch;
    const real cutoff2;
    const Cluster& cluster;
    const int with_both;  // how many of the cluster's atoms have the potential's second term
    ACCUMULATOR& accumulator;
    int rounds = 0;

    // The neighbour may pair with the first `partners` atoms of the cluster. Whole warps call this.
    __device__ void operator()(Point point, int partners, bool) {
        const Atom neighbour = searched.atom_at(point);
        const unsigned allowed = ((1u << partners) - 1) & ~cluster.excluded(exclusions, neighbour.member);
        #pragma unroll
        for (int own = 0; own < CLUSTER; own += ATOMS_PER_STEP) {
            if (PairPotential::TERMS == 2 && own < with_both) add_pairs<PairPotential::TERMS>(own, neighbour, allowed);
            else add_pairs<1>(own, neighbour, allowed);
        }
        accumulator.finish_neighbour(neighbour);
        if (COUNTING && ++rounds % ROUNDS_PER_FLUSH == 0) accumulator.flush_cluster(cluster);
    }

    template <int TERMS>
    __device__ void add_pairs(int first, Atom neighbour, unsigned allowed) {
        #pragma unroll
        for (int own = first; own < first + ATOMS_PER_STEP; own++) {
            const Atom atom = cluster[own];
            Vec separation = atom.position - neighbour.position;
            if constexpr (LAYERS > 0) separation = nearest(lattice, separation);
            if constexpr (STRETCHED) {
                separation = stretch.x * separation.x + stretch.y * separation.y + stretch.z * separation.z;
            }
            const real r2 = dot(separation, separation);
            // Nearly always some lane counts, so a branch around the arithmetic would only add a tenth to the time.
            // The atom's bit is tested as a sign, which takes an instruction less.
            const bool counts = int(allowed << (31 - own)) < 0 && r2 < cutoff2;
            const PairTerm term =
                TERMS == 2 ? all_terms(potential, r2, atom, neighbour) : potential(r2, atom, neighbour);
            accumulator.template add_pair<TERMS>(own, counts, separation, term);
        }
    }
};

// A warp's shared memory.
struct Workspace {
    Cluster cluster;
    SearchSpace search;
    alignas(16) real stage[ACCUMULATOR::STAGE];
};

// The clusters are those of `grid`, and their neighbours lie in `searched`, which is the same unless the pass is SPLIT.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
pairs(Batch batch, TargetsOf<ACCUMULATOR>::Type targets, Grid grid, Grid searched, const int* atoms,
      Exclusions exclusions, real cutoff, const int2* images, Vector<Vec> stretch, ChosenPotential potential,
      const TileClusters* tiles) {
    __shared__ Workspace workspaces[WARPS];
    const int frame = blockIdx.y, warp = uniform(threadIdx.x / WARP);
    if (COUNTING && (images[frame].x != LAYERS || images[frame].y != ROWS)) return;
    SearchSpace& space = workspaces[warp].search;
    space.geometry.init(searched, batch.boxes[frame], frame);
    potential.prepare();
    __syncthreads();

    Cluster& cluster = workspaces[warp].cluster;
    ACCUMULATOR accumulator{batch, atoms, frame, workspaces[warp].stage, targets};
    const auto evaluate_cluster = [&](int first, int size) {
        const auto has_both = [](int type) { return ChosenPotential::TERMS == 2 && type; };
        const int with_both = uniform(cluster.load(grid, exclusions, first, size, has_both));
        accumulator.begin_cluster(cluster);
        PairEvaluator<ChosenPotential> evaluate{potential, searched, exclusions, space.geometry.lattice, stretch,
                                                cutoff * cutoff, cluster, with_both, accumulator};
        const Point own = cluster.point(lane() % CLUSTER);
        if constexpr (LAYERS > 0) evaluate_all_pairs(searched, frame, first, size, evaluate);
        else search<CLUSTER, LOOK>(searched, cutoff, own, first, size, space, evaluate);
        accumulator.flush_cluster(cluster);
    };
    if constexpr (TILE) {
        const Columns columns(batch.boxes[frame], grid.shapes[frame]);
        const ClusterRange range = tiles[frame].of_warp(blockIdx.x * WARPS + warp, grid, columns, frame);
        const int stop = uniform(range.stop), step = uniform(range.step);
        #pragma unroll 1
        for (int first = uniform(range.first); first < stop; first += step) {
            evaluate_cluster(first, min(CLUSTER, stop - first));
        }
    } else {
        #pragma unroll 1
        for (int iteration = 0; iteration < CLUSTERS_PER_WARP; iteration++) {
            const int offset = cluster_offset<CLUSTER>(warp, iteration);
            if (offset >= grid.count) break;
            evaluate_cluster(frame * grid.count + offset, min(CLUSTER, grid.count - offset));
        }
    }
    accumulator.finish_warp();
}
