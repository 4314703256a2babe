// The pair kernel for bundles that gives the energy and the virial or, with the option GROUPS, the energies between
// groups. A warp loads a cluster of bundles and finds its neighbours, as pairs.cu does for atoms. It then queues only
// those pairs of bundles that are within reach of each other, and each lane evaluates the nine pairs of atoms of one.
//
// The option BUNDLES_PER_CLUSTER is the size of a cluster, and CLUSTERS_PER_WARP is as in pairs.cu.

#include "atom_pairs.cuh"
#include "batch.cuh"
#include "search.cuh"
#include "staged_bundles.cuh"

constexpr int RESIDENT_BLOCKS = sizeof(real) == 8 ? 3 : 5;

// A warp holds the latest two rounds of the search, and then its cluster.
constexpr int CLUSTER_PLACE = 2 * WARP;
using Staged = StagedBundles<CLUSTER_PLACE + BUNDLES_PER_CLUSTER>;

// A neighbour's place and one of the cluster's bundles, packed so that each takes few instructions to unpack.
struct BundlePair {
    static constexpr unsigned SPAN = 16, NOT_PLAIN = 1 << 15;
    static_assert(BUNDLES_PER_CLUSTER <= SPAN);

    unsigned short bits;

    __device__ static BundlePair of(int own, int place, bool is_plain) {
        return {static_cast<unsigned short>(own + place * SPAN + (is_plain ? 0 : NOT_PLAIN))};
    }

    __device__ int own_place() const { return CLUSTER_PLACE + bits % SPAN; }
    __device__ int place() const { return bits % NOT_PLAIN / SPAN; }
    __device__ bool is_plain() const { return bits < NOT_PLAIN; }
};

// A warp's shared memory.
struct Workspace {
    SearchSpace search;
    Spheres<BUNDLES_PER_CLUSTER> spheres;
    Staged staged;
    BundlePair pairs[WARP * (BUNDLES_PER_CLUSTER + 2)];  // those that wait to be evaluated
};

// Evaluates pairs of bundles, one in each lane. A lane adds a cluster's pairs in working precision. With GROUPS, it
// keeps only the sum of the pairs of plain bundles, which all belong to one entry of the matrix.
struct BundleEvaluator {
    const AtomPairs& atom_pairs;
    const GroupMatrix& group_matrix;
    const Bundle* bundles;
    const Staged& staged;
    Contribution sum = {}, second_sum = {};

    // Whole warps call this.
    __device__ void operator()(BundlePair pair) {
        const int own = pair.own_place(), other = pair.place();
        if (__all_sync(ALL_LANES, pair.is_plain())) return add_atom_pairs<Known::ALL_PLAIN>(own, other, 0, sum);
        const int own_number = staged.bundles[own].number, number = staged.bundles[other].number;
        const unsigned excluded = atom_pairs.exclusions.between(own_number, number);
        Contribution of_pair, &target = GROUPS ? of_pair : sum;
        if (__any_sync(ALL_LANES, excluded)) add_atom_pairs<Known::NOTHING>(own, other, excluded, target);
        else add_atom_pairs<Known::NONE_EXCLUDED>(own, other, 0, target);
        if constexpr (GROUPS) {
            group_matrix.accumulate(blockIdx.y, bundles[own_number].label, bundles[number].label, of_pair.sums[0]);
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
    float largest_radius;  // in the cluster

    // The cluster is `size` slots from `first` on. `reach` is the cutoff with a margin. Whole warps call this.
    __device__ PairQueue(const BundleGrid& grid, int first, int size, real reach, Workspace& space,
                         BundleEvaluator& evaluate)
        : grid(grid), first(first), origin(grid.centres.points[first].position), reach(reach), space(space),
          evaluate(evaluate) {
        __syncwarp();
        SortedBundle bundle = {{{}, true}};
        if (lane() < size) {
            const Vec centre = grid.centres.points[first + lane()].position - origin;
            bundle = space.staged.load(CLUSTER_PLACE + lane(), grid, first + lane(), centre);
            space.spheres.set(lane(), centre, bundle.radius, reach);
        }
        largest_radius = warp_max(bundle.radius);
        not_plain = __ballot_sync(ALL_LANES, !bundle.traits.is_plain);
    }

    // Takes one neighbour in each lane, which may pair with the first `partners` bundles of the cluster.
    __device__ void operator()(Point neighbour, int partners, bool is_last) {
        const int place = next_places + lane();
        next_places ^= WARP;
        const Vec centre = neighbour.position - origin;
        const SortedBundle bundle = space.staged.load(place, grid, neighbour.slot, centre);
        const unsigned near = space.spheres.near(centre, bundle.radius, reach, partners, neighbour.slot - first);
        const unsigned earlier = waiting;
        enqueue(place, near, bundle.traits.is_plain && !(near & not_plain));

        // The earlier pairs cannot wait any longer, since the next round takes their neighbours' places.
        const unsigned stop = is_last || (earlier && waiting < WARP) ? waiting : waiting - waiting % WARP;
        #pragma unroll 1
        for (unsigned base = 0; base < stop; base += WARP) evaluate(space.pairs[base + lane()]);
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
    unsigned not_plain;  // a bit for each of the cluster's bundles
    unsigned next_places = 0, waiting = 0;

    // A neighbour's pairs follow each other, so that lanes which read shared memory together read few bundles. After
    // the last come pairs with the far bundle, for the lanes that would have none.
    __device__ void enqueue(int place, unsigned near, bool is_plain) {
        const int stop = running_sum(__popc(near));
        BundlePair* next = space.pairs + (waiting + stop - __popc(near));
        #pragma unroll
        for (int own = 0; own < BUNDLES_PER_CLUSTER; own++) {
            // The test is made twice on purpose: with one `if`, the compiler takes more instructions.
            if (near & 1u << own) *next = BundlePair::of(own, place, is_plain);
            if (near & 1u << own) next++;
        }
        waiting += __shfl_sync(ALL_LANES, stop, WARP - 1);
        space.pairs[waiting + lane()] = BundlePair::of(0, Staged::FAR_PLACE, true);
        __syncwarp();
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
bundle_pairs(Batch batch, Partials partials, BundleGrid grid, const Bundle* bundles, AtomPairs atom_pairs,
             int plain_label) {
    __shared__ Workspace workspaces[WARPS];
    const int frame = blockIdx.y, warp = uniform(threadIdx.x / WARP), count = grid.centres.count;
    Workspace& space = workspaces[warp];
    space.search.geometry.init(grid.centres, batch.boxes[frame], frame);
    space.staged.fill_far_place();
    atom_pairs.potential.prepare();
    __syncthreads();

    EnergyVirial<double> total = {}, second_total = {};
    #pragma unroll 1
    for (int iteration = 0; iteration < CLUSTERS_PER_WARP; iteration++) {
        const int offset = cluster_offset<BUNDLES_PER_CLUSTER>(warp, iteration);
        if (offset >= count) break;
        const int first = frame * count + offset, size = min(BUNDLES_PER_CLUSTER, count - offset);
        BundleEvaluator evaluate{atom_pairs, batch.group_matrix, bundles, space.staged};
        PairQueue queue(grid, first, size, atom_pairs.cutoff + space.search.geometry.margin, space, evaluate);
        const Point own = grid.centres.points[first + min(lane() % BUNDLES_PER_CLUSTER, size - 1)];
        const real range = atom_pairs.cutoff + queue.largest_radius + __uint_as_float(grid.max_radii[frame]);
        search<BUNDLES_PER_CLUSTER, Look::FORWARDS>(grid.centres, range, own, first, size, space.search, queue);
        total.add(evaluate.sum);
        second_total.add(evaluate.second_sum);
    }
    total.replace_trace();
    if constexpr (GROUPS) batch.group_matrix.accumulate(frame, plain_label, plain_label, total.sums[0]);
    else partials.store(total, second_total, frame);
}
