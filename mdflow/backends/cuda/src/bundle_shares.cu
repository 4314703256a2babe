// The pair kernel for bundles that also gives each atom's shares, and with FORCES its force.
//
// Adding to the atoms at both ends of a pair costs more than evaluating the pair a second time. So a warp finds all the
// neighbours of its cluster, on every side, and sums only what its own atoms get. Each of the cluster's bundles has a
// *team* of lanes, which keep it and its sums in registers, and take its neighbours in turn.
//
// The options BUNDLES_PER_CLUSTER and CLUSTERS_PER_WARP are those of bundle_pairs.cu.

#include "atom_pairs.cuh"
#include "batch.cuh"
#include "search.cuh"
#include "staged_bundles.cuh"

constexpr int TEAM = WARP / BUNDLES_PER_CLUSTER;
constexpr int RESIDENT_BLOCKS = sizeof(real) == 8 ? 2 : 4;

// A warp holds the latest two rounds of the search. With three, the teams would wait less for each other, but on an
// H200 the kernel would take 15% longer.
constexpr unsigned PLACES = 2 * WARP;
using Staged = StagedBundles<PLACES>;

// A warp's shared memory.
struct Workspace {
    SearchSpace search;
    Spheres<BUNDLES_PER_CLUSTER> spheres;
    Staged staged;
    // A ring of neighbours' places for each team. The padding puts the rings into different banks.
    unsigned char lists[BUNDLES_PER_CLUSTER][PLACES + 4];
};

// A lane's own bundle, and its sums over the neighbours that the lane has taken.
class OwnBundle {
public:
    __device__ OwnBundle(const AtomPairs& atom_pairs, const BundleGrid& grid, int slot, Vec centre)
        : atom_pairs(atom_pairs), bundle(grid.bundles[slot]) {
        #pragma unroll
        for (int a = 0; a < BUNDLE; a++) {
            const PositionCharge atom = grid.atoms[a][slot];
            atoms[a] = {centre + atom.position, atom.charge, bundle.traits.types[a]};
        }
    }

    __device__ real radius() const { return bundle.radius; }

    // Adds the pairs with one neighbour in each lane. Whole warps call this.
    __device__ void add_neighbour(const Staged& staged, int place) {
        const SortedBundle& other = staged.bundles[place];
        if (__all_sync(ALL_LANES, bundle.traits.is_plain & other.traits.is_plain)) {
            return add_atom_pairs<Known::ALL_PLAIN>(staged, place, 0);
        }
        const unsigned excluded = atom_pairs.exclusions.between(bundle.number, other.number);
        if (__any_sync(ALL_LANES, excluded)) add_atom_pairs<Known::NOTHING>(staged, place, excluded);
        else add_atom_pairs<Known::NONE_EXCLUDED>(staged, place, 0);
    }

    // Adds the team's sums to its atoms in the batch, and the lane's to the totals. Whole warps call this.
    __device__ void finish(const Batch& batch, const Bundle* bundles, EnergyVirial<double>& total,
                           EnergyVirial<double>& second_total) {
        #pragma unroll
        for (int a = 0; a < BUNDLE; a++) {
            sums[a].replace_trace();
            Contribution share = sums[a].scaled(0.5);
            total.add(share);
            second_total.add_energy(second_energies[a] / 2);
            share.add_energy(second_energies[a] / 2);
            #pragma unroll
            for (real& component : share.sums) component = warp_sum<TEAM>(component);
            const Vec force = {warp_sum<TEAM>(forces[a].x), warp_sum<TEAM>(forces[a].y), warp_sum<TEAM>(forces[a].z)};
            if (lane() % TEAM) continue;
            const int atom = bundles[bundle.number].atoms[a];
            batch.add_force(blockIdx.y, atom, force);
            batch.shares[batch.index(blockIdx.y, atom)].add(share.sums);
        }
    }

private:
    const AtomPairs& atom_pairs;
    const SortedBundle bundle;
    Atom atoms[BUNDLE];
    // For each atom's pairs: their force, the first term's energy with the whole virial, and the second term's energy.
    Vec forces[BUNDLE] = {};
    Contribution sums[BUNDLE];
    real second_energies[BUNDLE] = {};

    template <Known KNOWN>
    __device__ void add_atom_pairs(const Staged& staged, int place, unsigned excluded) {
        #pragma unroll
        for (int b = 0; b < BUNDLE; b++) {
            #pragma unroll
            for (int a = 0; a < BUNDLE; a++) {
                const auto [separation, r2, term, counts, has_both] =
                    atom_pairs.evaluate<KNOWN>(a, atoms[a], b, staged.atom(place, b), excluded);
                if (counts) sums[a].add_energy(term.energy);
                if (counts && has_both) second_energies[a] += term.second_energy;
                if (counts) forces[a] = multiply_add(separation, term.scale, forces[a]);
                sums[a].add_virial_with_trace(separation, r2, term.scale, counts);
            }
        }
    }
};

// Takes a cluster's neighbours from the search, and lists for each team those that are within its bundle's reach.
class NeighbourLists {
public:
    // `reach` is the cutoff with a margin, and `origin` is what the staged positions are relative to.
    __device__ NeighbourLists(const BundleGrid& grid, int first, Vec origin, real reach, Workspace& space,
                              OwnBundle& own)
        : grid(grid), first(first), origin(origin), reach(reach), space(space), own(own) {}

    // Takes one neighbour in each lane, which may pair with the first `partners` bundles of the cluster.
    __device__ void operator()(Point neighbour, int partners, bool is_last) {
        const Vec centre = neighbour.position - origin;
        const real radius = space.staged.load(next_places + lane(), grid, neighbour.slot, centre).radius;
        const unsigned earlier = listed;
        list(space.spheres.near(centre, radius, reach, partners, neighbour.slot - first));
        next_places ^= WARP;
        // The earlier neighbours cannot wait any longer, since the next round takes their places.
        evaluate_up_to(is_last ? listed : earlier);
    }

private:
    const BundleGrid& grid;
    const int first;
    const Vec origin;
    const real reach;
    Workspace& space;
    OwnBundle& own;
    unsigned next_places = 0;
    unsigned listed = 0, evaluated = 0;  // counts of the team's neighbours

    // Appends the latest round to the lists. `near` has a bit for each team that needs the lane's neighbour.
    __device__ void list(unsigned near) {
        unsigned needed = 0;
        #pragma unroll
        for (int team = 0; team < BUNDLES_PER_CLUSTER; team++) {
            const unsigned lanes = __ballot_sync(ALL_LANES, near >> team & 1);
            if (team == lane() / TEAM) needed = lanes;
        }
        // Each lane of a team lists one part of the round.
        const int part = lane() % TEAM * BUNDLES_PER_CLUSTER;
        unsigned next = listed + __popc(needed & ((1u << part) - 1));
        #pragma unroll
        for (int k = 0; k < BUNDLES_PER_CLUSTER; k++) {
            if (needed >> part >> k & 1) space.lists[lane() / TEAM][next++ % PLACES] = next_places + part + k;
        }
        listed += __popc(needed);
        __syncwarp();
    }

    // Evaluates until every team has done `due` neighbours. A team that is ahead goes on with its later ones.
    __device__ void evaluate_up_to(unsigned due) {
        #pragma unroll 1
        while (__any_sync(ALL_LANES, evaluated < due)) {
            const unsigned turn = evaluated + lane() % TEAM;
            const int place = turn < listed ? space.lists[lane() / TEAM][turn % PLACES] : Staged::FAR_PLACE;
            own.add_neighbour(space.staged, place);
            evaluated = min(evaluated + TEAM, listed);
        }
        __syncwarp();
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
bundle_shares(Batch batch, Partials partials, BundleGrid grid, const Bundle* bundles, AtomPairs atom_pairs) {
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
        const auto point = [&](int number) { return grid.centres.points[first + min(number, size - 1)]; };
        const Vec origin = point(0).position, centre = point(lane() / TEAM).position - origin;
        const real reach = atom_pairs.cutoff + space.search.geometry.margin;
        OwnBundle own(atom_pairs, grid, point(lane() / TEAM).slot, centre);
        if (lane() % TEAM == 0) space.spheres.set(lane() / TEAM, centre, own.radius(), reach);
        NeighbourLists lists(grid, first, origin, reach, space, own);
        const real range = atom_pairs.cutoff + warp_max(own.radius()) + __uint_as_float(grid.max_radii[frame]);
        search<BUNDLES_PER_CLUSTER, Look::ALL_AROUND>(grid.centres, range, point(lane() % BUNDLES_PER_CLUSTER),
                                                      first, size, space.search, lists);
        own.finish(batch, bundles, total, second_total);
    }
    partials.store(total, second_total, frame);
}
