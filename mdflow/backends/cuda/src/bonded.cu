// Kernels that sum the energies of all interactions of one bonded form, without forces.

#include "bonded.cuh"

// The interactions that a thread reads before it evaluates any, so that their waits for the memory overlap.
constexpr int AT_ONCE = sizeof(FORM) <= 3 * sizeof(real) ? 4 / LINKS : 1;

// Blocks for each multiprocessor.
constexpr int RESIDENT_BLOCKS = sizeof(real) == 4 ? 6 : 4;

// Sums the energy and the virial. A thread takes a few interactions. `forms` holds each interaction's parameters.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
bonded(Batch batch, double* partials, int count, const Chain* chains, const FORM* forms) {
    const Frame frame(batch, blockIdx.y);
    const int stride = gridDim.x * THREADS * AT_ONCE;
    Contribution sum;
    for (int first = blockIdx.x * THREADS * AT_ONCE + threadIdx.x; first < count; first += stride) {
        const auto index = [=](int k) { return min(first + k * THREADS, count - 1); };
        FORM own_forms[AT_ONCE];
        Vec links[AT_ONCE * LINKS];
        #pragma unroll
        for (int k = 0; k < AT_ONCE; k++) {
            const Chain chain = chains[index(k)];
            own_forms[k] = forms[index(k)];
            frame.read<LINKS>(chain.atoms, links + k * LINKS);
        }
        frame.mend(links, [=](int link) { return chains[index(link / LINKS)].atoms + link % LINKS; });
        #pragma unroll
        for (int k = 0; k < AT_ONCE; k++) {
            if (first + k * THREADS < count) sum = evaluate(links + k * LINKS, own_forms[k], sum).energy_virial;
        }
    }
    sum.store(partials, blockIdx.y);
}

// Sums energies between groups. A thread takes one interaction, which must be between two atoms.
extern "C" __global__ void bonded_by_group(Batch batch, int count, const Chain* chains, const FORM* forms) {
    const int frame = blockIdx.y, index = min(thread_in_frame(), count - 1);
    const int* atoms = chains[index].atoms;
    Vec links[LINKS];
    read_links(batch, frame, atoms, links);
    const real energy = thread_in_frame() < count ? evaluate(links, forms[index]).energy_virial.sums[0] : 0;
    batch.group_matrix.accumulate(frame, batch.group_matrix.labels[atoms[0]], batch.group_matrix.labels[atoms[1]],
                                  energy);
}
