// The pair kernel for bundles that gives the energy and the virial or, with the option GROUPS, the energies between
// groups. A warp loads a cluster of bundles and finds its neighbours, as pairs.cu does for atoms. It then queues only
// those pairs of bundles that are within reach of each other, and each lane evaluates the nine pairs of atoms of one.
//
// The option BUNDLES_PER_CLUSTER is the size of a cluster, and CLUSTERS_PER_WARP is as in pairs.cu.

#include "atom_pairs.cuh"
#include "batch.cuh"
#include "search.cuh"
#include "staged_bundles.cuh"

constexpr int WARPS = THREADS / WARP;
constexpr int RESIDENT_BLOCKS = sizeof(real) == 8 ? 3 : 6;

// A warp holds the latest two rounds of the search, and then its cluster.
constexpr int CLUSTER_PLACE = 2 * WARP;
using Staged = StagedBundles<CLUSTER_PLACE + BUNDLES_PER_CLUSTER>;

// The places of two bundles, in the high and the low byte.
using BundlePair = unsigned short;

// A warp's shared memory.
struct Workspace {
    NeighbourQueue queue;
    Spheres<BUNDLES_PER_CLUSTER> spheres;
    Staged staged;
    BundlePair pairs[WARP * (BUNDLES_PER_CLUSTER + 2)];  // those that wait to be evaluated
};

// Evaluates pairs of bundles, one in each lane. A lane adds a cluster's pairs in working precision. With GROUPS, it
// keeps only the sum of the pairs of solvent, which all belong to one entry of the matrix.
struct BundleEvaluator {
    const AtomPairs& atom_pairs;
    const GroupMatrix& group_matrix;
    const Bundle* bundles;
    const Staged& staged;
    Contribution sum = {}, second_sum = {};

    // Whole warps call this.
    __device__ void operator()(int own, int other) {
        const SortedBundle &first = staged.bundles[own], &second = staged.bundles[other];
        if (__all_sync(ALL_LANES, first.traits.is_solvent & second.traits.is_solvent)) {
            return add_atom_pairs<Known::SOLVENT>(own, other, 0, sum);
        }
        const BundleExclusions& exclusions = atom_pairs.exclusions;
        const unsigned excluded = exclusions.between(exclusions.ranges[first.number], second.number);
        Contribution of_pair, &target = GROUPS ? of_pair : sum;
        if (__any_sync(ALL_LANES, excluded)) add_atom_pairs<Known::NOTHING>(own, other, excluded, target);
        else add_atom_pairs<Known::NONE_EXCLUDED>(own, other, 0, target);
        if constexpr (GROUPS) {
            const int label = bundles[first.number].label, other_label = bundles[second.number].label;
            group_matrix.accumulate(blockIdx.y, label, other_label, of_pair.sums[0]);
        }
    }

    template <Known KNOWN>
    __device__ void add_atom_pairs(int own, int other, unsigned excluded, Contribution& target) {
        #pragma unroll
        for (int a = 0; a < BUNDLE; a++) {
            #pragma unroll
            for (int b = 0; b < BUNDLE; b++) {
                const auto [separation, r2, term, counts, has_both] =
                    atom_pairs.evaluate<KNOWN>(a, staged.atom(own, a), b, staged.atom(other, b), excluded);
                if (counts) target.add_energy(term.energy);
                if (counts && has_both) second_sum.add_energy(term.second_energy);
                target.add_virial_with_trace(separation, r2, term.scale, counts);
            }
        }
    }
};

// Takes a cluster's neighbours from the search, and passes on the pairs of bundles that are within reach.
class PairQueue {
public:
    real largest_radius = 0;  // in the cluster

    // The cluster is `size` slots from `first` on. `reach` is the cutoff with a margin. Whole warps call this.
    __device__ PairQueue(const BundleGrid& grid, int first, int size, real reach, Workspace& space,
                         BundleEvaluator& evaluate)
        : grid(grid), first(first), origin(grid.centres.points[first].position), reach(reach), space(space),
          evaluate(evaluate) {
        __syncwarp();
        if (lane() < size) {
            const Vec centre = grid.centres.points[first + lane()].position - origin;
            largest_radius = space.staged.load(CLUSTER_PLACE + lane(), grid, first + lane(), centre);
            space.spheres.set(lane(), centre, largest_radius, reach);
        }
        largest_radius = warp_max(largest_radius);
    }

    // Takes one neighbour in each lane, which may pair with the first `partners` bundles of the cluster.
    __device__ void operator()(Point neighbour, int partners, bool is_last) {
        const int place = next_places + lane();
        next_places ^= WARP;
        const Vec centre = neighbour.position - origin;
        const real radius = space.staged.load(place, grid, neighbour.slot, centre);
        const unsigned earlier = waiting;
        enqueue(place, space.spheres.near(centre, radius, reach, partners, neighbour.slot - first));

        // The earlier pairs cannot wait any longer, since the next round takes their neighbours' places.
        const unsigned stop = is_last || (earlier && waiting < WARP) ? waiting : waiting - waiting % WARP;
        #pragma unroll 1
        for (unsigned base = 0; base < stop; base += WARP) {
            const BundlePair pair = space.pairs[base + lane()];
            evaluate(pair >> 8, pair & 0xff);
        }
        // The pairs that are left move to the front.
        waiting -= stop;
        const BundlePair left = space.pairs[stop + lane()];
        __syncwarp();
        space.pairs[lane()] = left;
        __syncwarp();
    }

private:
    const BundleGrid& grid;
    const int first;
    const Vec origin;
    const real reach;
    Workspace& space;
    BundleEvaluator& evaluate;
    unsigned next_places = 0, waiting = 0;

    // A neighbour's pairs follow each other, so that lanes which read shared memory together read few bundles. After
    // the last come pairs with the far bundle, for the lanes that would have none.
    __device__ void enqueue(int place, unsigned near) {
        const int stop = running_sum(__popc(near));
        unsigned next = (waiting + stop - __popc(near)) * sizeof(BundlePair);
        #pragma unroll
        for (int own = 0; own < BUNDLES_PER_CLUSTER; own++) {
            if (near >> own & 1) *(BundlePair*)((char*)space.pairs + next) = (CLUSTER_PLACE + own << 8) + place;
            if (near >> own & 1) next += sizeof(BundlePair);
        }
        waiting += __shfl_sync(ALL_LANES, stop, WARP - 1);
        space.pairs[waiting + lane()] = (CLUSTER_PLACE << 8) + Staged::FAR_PLACE;
        __syncwarp();
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
bundle_pairs(Batch batch, Partials partials, BundleGrid grid, const Bundle* bundles, AtomPairs atom_pairs, real cutoff) {
    __shared__ SearchGeometry geometry;
    __shared__ Workspace workspaces[WARPS];
    const int frame = blockIdx.y, warp = uniform(threadIdx.x / WARP), count = grid.centres.count;
    if (threadIdx.x == 0) geometry.init(grid.centres, batch.boxes[frame], frame);
    atom_pairs.potential.prepare();
    __syncthreads();

    Workspace& space = workspaces[warp];
    space.staged.fill_far_place();
    EnergyVirial<double> total = {}, second_total = {};
    #pragma unroll 1
    for (int iteration = 0; iteration < CLUSTERS_PER_WARP; iteration++) {
        const int offset = ((blockIdx.x * CLUSTERS_PER_WARP + iteration) * WARPS + warp) * BUNDLES_PER_CLUSTER;
        if (offset >= count) break;
        const int first = frame * count + offset, size = min(BUNDLES_PER_CLUSTER, count - offset);
        BundleEvaluator evaluate{atom_pairs, batch.group_matrix, bundles, space.staged};
        PairQueue queue(grid, first, size, cutoff + geometry.margin, space, evaluate);
        const Point own = grid.centres.points[first + min(lane() % BUNDLES_PER_CLUSTER, size - 1)];
        const real range = cutoff + queue.largest_radius + __uint_as_float(grid.max_radii[frame]);
        search<BUNDLES_PER_CLUSTER, Look::FORWARDS>(grid.centres, geometry, range, own, first, size, space.queue, queue);
        total.add(evaluate.sum);
        second_total.add(evaluate.second_sum);
    }
    total.replace_trace();
    const int label = atom_pairs.solvent.label;
    if constexpr (GROUPS) batch.group_matrix.accumulate(frame, label, label, total.sums[0]);
    else partials.store(total, second_total, frame);
}
