// All interactions of one FORM, whose coordinate is a GEOMETRY.

#include "forms.cuh"
#include "geometry.cuh"

constexpr int ATOMS = GEOMETRY::LINKS + 1;

__device__ inline Effect<ATOMS> evaluate(const Batch& batch, int frame, const int* atoms, const FORM& form) {
    Vec links[GEOMETRY::LINKS];
    read_links(batch, frame, atoms, links);
    const GEOMETRY geometry(links);
    const EnergySlope result = form(geometry.value);
    Effect<ATOMS> effect;
    effect.whole.add_energy(result.energy);
    effect.pull(0, links, geometry, result.slope);
    return effect;
}

// For totals and forces: a thread for every few interactions.
extern "C" __global__ void bonded(Batch batch, double* partials, int count, const int* chains, const FORM* forms) {
    const int frame = blockIdx.y;
    Tally<double> tally;
    for (int index = thread_in_frame(); index < count; index += gridDim.x * blockDim.x) {
        const int* atoms = chains + int64(index) * ATOMS;
        evaluate(batch, frame, atoms, forms[index]).add_to(batch, frame, atoms, tally);
    }
    tally.store(partials, frame);
}

// The interactions that touch each span of THREADS consecutive atoms. Mirrored in bonded.py.
struct Spans {
    const int* starts;        // (span) and one more, into `interactions`
    const int* interactions;
    const int* offsets;       // (atom) and one more, into `roles`
    const int* roles;         // ascending for an atom: ATOMS times a place in `interactions`, plus the atom's place there
};

// Stores `WIDTH` numbers for each atom of the block's span, with neighbouring threads on neighbouring addresses.
// An OUTPUT that is FRESH holds nothing yet, and any other is added to.
template <int WIDTH, class Source>
__device__ void store_span(OUTPUT* span, int atoms, Source source) {
    #pragma unroll
    for (int round = 0; round < WIDTH; round++) {
        const int index = round * THREADS + threadIdx.x;
        if (index < atoms * WIDTH) span[index] = (FRESH ? 0 : span[index]) + source(index / WIDTH, index % WIDTH);
    }
}

// For atoms' shares, which would take ten atomic additions for each atom of an interaction. A block evaluates the
// interactions of a span into shared memory, THREADS at a time, and each thread collects those of its own atom.
extern "C" __global__ void bonded_by_atom(Batch batch, double* partials, Spans spans, const int* chains,
                                          const FORM* forms, OUTPUT* forces, OUTPUT* energies, OUTPUT* virials) {
    __shared__ real of_forces[THREADS][3 * ATOMS | 1], of_shares[THREADS][ALL_COMPONENTS];  // Odd rows spread over the banks.
    const int frame = blockIdx.y, first_atom = blockIdx.x * THREADS, atoms = min(THREADS, batch.atoms - first_atom);
    const int first = spans.starts[blockIdx.x], stop = spans.starts[blockIdx.x + 1], own = threadIdx.x;
    int role = spans.offsets[first_atom + min(own, atoms)];
    const int last_role = spans.offsets[first_atom + min(own + 1, atoms)];
    const auto lay_down = [&](int place, Vec force) { *reinterpret_cast<Vec*>(of_forces[own] + 3 * place) = force; };

    Vec force = {};
    Share share;
    for (int base = first; base < stop; base += THREADS) {
        if (base + own < stop) {
            const int index = spans.interactions[base + own];
            const Effect<ATOMS> effect = evaluate(batch, frame, chains + int64(index) * ATOMS, forms[index]);
            #pragma unroll
            for (int place = 0; place < ATOMS; place++) lay_down(place, effect.forces[place]);
            *reinterpret_cast<Share*>(of_shares[own]) = effect.whole;
        }
        __syncthreads();
        for (; role < last_role && spans.roles[role] / ATOMS < base + THREADS; role++) {
            const int row = spans.roles[role] / ATOMS - base, place = spans.roles[role] % ATOMS;
            force += *reinterpret_cast<const Vec*>(of_forces[row] + 3 * place);
            share.add(*reinterpret_cast<const Share*>(of_shares[row]), real(1) / ATOMS);
        }
        __syncthreads();
    }
    share.store(partials, frame);
    if (first == stop && !FRESH) return;

    lay_down(0, force);
    *reinterpret_cast<Share*>(of_shares[own]) = share;
    __syncthreads();
    const int64 start = batch.index(frame, first_atom);
    if (forces) store_span<3>(forces + 3 * start, atoms, [&](int atom, int axis) { return of_forces[atom][axis]; });
    store_span<1>(energies + start, atoms, [&](int atom, int) { return of_shares[atom][0]; });
    store_span<9>(virials + 9 * start, atoms, [&](int atom, int entry) { return of_shares[atom][component_of(entry)]; });
}
