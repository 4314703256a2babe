// The kernel that sums the forces and per-atom shares of one bonded form, without an atomic addition for each atom of
// each interaction. A block takes a *span* of SPAN consecutive atoms. In each *round*, its threads evaluate some of the
// interactions that touch the span into shared memory, and then each thread collects those of its own atom.
// Options: with TO_ARRAYS, all the atoms' sums are written to plain arrays. Otherwise they are added to the batch's.

#include "bonded.cuh"

constexpr bool SHARES = PER_ATOM || TO_ARRAYS;

// Blocks for each multiprocessor. With 8, registers spill, and 6 hide too little of the memory's latency.
constexpr int RESIDENT_BLOCKS = sizeof(real) == 4 ? 7 : 3;

// Four of an atom's *roles* in a round: THREADS times its place in a chain, plus the thread that evaluates that chain.
// The last thread has no chain in any round, and its zeros fill up the lists, which spares the loop all branches.
struct alignas(16) Roles {
    unsigned each[4];
};

struct alignas(8) Span {
    int first_atom, first_round;
};

// The tables of `SpanTables` in bonded_tables.py. An interaction that touches several spans is listed in each.
struct SpanTables {
    const Span* spans;    // (span) and one more
    const Chain* chains;  // (round, thread), with atoms of -1 where there is none
    const FORM* forms;    // (round, thread)
    const int* starts;    // (round, warp) and one more, into the rows of `roles`
    const Roles* roles;   // (row, lane), and a spare row for the prefetch
    int count;            // of spans
};

// The arrays of `Sums`, which are (frame, atom, 3), (frame, atom) and (frame, atom, 3, 3). They are used with
// TO_ARRAYS, and for shares in float64, which would lose digits in fixed point.
struct AtomArrays {
    real *forces, *energies, *virials;

    // Only one thread of a launch has each atom, so this needs no atomic additions.
    __device__ void add_shares(int64 index, const Contribution& shares) const {
        energies[index] += shares.sums[0];
        #pragma unroll
        for (int entry = 0; VIRIAL && entry < 9; entry++) {
            virials[9 * index + entry] += shares.sums[component_of(entry)];
        }
    }
};

// What one atom has collected.
struct AtomSums {
    Vec force;
    Contribution shares;
};

// The results of one round, in shared memory. They are packed for wide accesses.
struct RoundResults {
    struct alignas(16) {
        Vec force;
        real energy;
    } places[ATOMS * THREADS];
    struct alignas(8) {
        real sums[ALL_COMPONENTS - 1];
    } virials[THREADS];

    __device__ void put(const Interaction<ATOMS>& interaction) {
        const Contribution share = interaction.energy_virial.scaled(real(1) / ATOMS);
        #pragma unroll
        for (int place = 0; place < ATOMS; place++) {
            places[place * THREADS + threadIdx.x] = {interaction.forces[place], SHARES ? share.sums[0] : 0};
        }
        #pragma unroll
        for (int k = 1; SHARES && k < ALL_COMPONENTS; k++) virials[threadIdx.x].sums[k - 1] = share.sums[k];
    }

    __device__ void collect(unsigned role, AtomSums& sums) const {
        const auto place = places[role];
        sums.force += place.force;
        if constexpr (SHARES) {
            const auto virial = virials[role % THREADS];
            sums.shares.add_energy(place.energy);
            #pragma unroll
            for (int k = 1; k < ALL_COMPONENTS; k++) sums.shares.sums[k] += virial.sums[k - 1];
        }
    }
};

__device__ inline void prefetch(const void* address) { asm volatile("prefetch.global.L1 [%0];" ::"l"(address)); }

// Returns the sums of the thread's atom, and adds the thread's part of the span's energy and virial to `total`.
__device__ inline AtomSums sum_span(const Frame& frame, const SpanTables& tables, Span span, int stop_round,
                                    RoundResults& results, Contribution& total) {
    AtomSums sums = {};
    for (int round = span.first_round; round < stop_round; round++) {
        const unsigned own = round * THREADS + threadIdx.x;
        const Chain chain = tables.chains[own];
        const FORM form = tables.forms[own];
        const int first_row = tables.starts[own / WARP], stop_row = (tables.starts + own / WARP)[1];
        prefetch(tables.roles + unsigned(first_row * WARP + lane()));  // This saves dihedrals a tenth of their time.
        if (chain.atoms[0] >= 0) {
            Vec links[LINKS];
            frame.read<LINKS>(chain.atoms, links);
            frame.mend(links, [&](int link) { return tables.chains[own].atoms + link; });
            const Interaction<ATOMS> interaction = evaluate(links, form);
            results.put(interaction);
            if (!SHARES && unsigned(chain.atoms[0] - span.first_atom) < SPAN) total.add(interaction.energy_virial);
        }
        __syncthreads();
        #pragma unroll 1
        for (int row = first_row; row < stop_row; row++) {
            const Roles roles = tables.roles[unsigned(row * WARP + lane())];
            #pragma unroll
            for (const unsigned role : roles.each) results.collect(role, sums);
        }
        __syncthreads();
    }
    if constexpr (SHARES) total.add(sums.shares);
    return sums;
}

// Writes WIDTH numbers for each of a warp's first `atoms` lanes, with neighbouring lanes on neighbouring addresses.
template <int WIDTH>
__device__ void write_coalesced(real* target, int atoms, const real (&own)[WIDTH], real* stage) {
    #pragma unroll
    for (int k = 0; k < WIDTH; k++) stage[lane() * WIDTH + k] = own[k];
    __syncwarp();
    const int left = atoms * WIDTH - lane();
    #pragma unroll
    for (int index = 0; index < WIDTH * WARP; index += WARP) {
        if (index < left) (target + lane())[index] = (stage + lane())[index];
    }
    __syncwarp();
}

// A block takes a few consecutive spans.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
bonded_by_atom(Batch batch, double* partials, SpanTables tables, AtomArrays arrays) {
    __shared__ RoundResults results;
    alignas(16) __shared__ real stages[THREADS / WARP][WARP * 9];
    const int frame = blockIdx.y, warp_start = threadIdx.x - lane();
    auto& stage = stages[threadIdx.x / WARP];
    const Frame view(batch, frame);
    results.put({});
    Contribution total;
    const int each = (tables.count + gridDim.x - 1) / gridDim.x, stop = min(tables.count, int(blockIdx.x + 1) * each);
    for (int number = blockIdx.x * each; number < stop; number++) {
        const Span span = tables.spans[number];
        const auto [force, shares] = sum_span(view, tables, span, tables.spans[number + 1].first_round, results, total);
        const int first = span.first_atom + warp_start, atoms = min(SPAN - warp_start, batch.atoms - first);
        const int64 start = batch.index(frame, first);
        const real components[] = {force.x, force.y, force.z};
        if constexpr (TO_ARRAYS) {
            real virial[9];
            #pragma unroll
            for (int entry = 0; entry < 9; entry++) virial[entry] = shares.sums[component_of(entry)];
            if (lane() < atoms) arrays.energies[start + lane()] = shares.sums[0];
            write_coalesced(arrays.forces + 3 * start, atoms, components, stage);
            write_coalesced(arrays.virials + 9 * start, atoms, virial, stage);
        } else if (atoms > 0) {
            const int atom = min(lane(), atoms - 1);  // The lanes after the last atom add zeros.
            if constexpr (FORCES) add_coalesced(batch.forces + start, atom, components, stage);
            if constexpr (PER_ATOM && sizeof(real) == 4) add_coalesced(batch.shares + start, atom, shares.sums, stage);
            else if (PER_ATOM && lane() < atoms) arrays.add_shares(start + lane(), shares);
        }
    }
    total.store(partials, frame);
}
