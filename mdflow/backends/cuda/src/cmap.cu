// CMAP: a bicubic patch over two adjoining dihedrals.

#include "geometry.cuh"

struct Patch {
    real coefficients[4][4];  // of u^i v^j
};

// Which patch holds an angle, and how far across it the angle lies.
struct Place {
    int patch;
    real across;

    __device__ Place(real angle, int patches) {
        const real place = (angle / (2 * PI) + real(0.5)) * patches;
        patch = place > 0 ? min(int(place), patches - 1) : 0;
        across = place - patch;
    }
};

extern "C" __global__ void cmap(Batch batch, double* partials, int count, const int* chains, const int* grids,
                                const Patch* table, int patches) {
    const int frame = blockIdx.y;
    Tally<real> tally;
    for (int index = thread_in_frame(); index < count; index += gridDim.x * blockDim.x) {
        const int* atoms = chains + int64(index) * 5;
        Vec links[4];
        read_links(batch, frame, atoms, links);
        const Dihedral phi(links), psi(links + 1);
        const Place row(phi.value, patches), column(psi.value, patches);
        const Patch& patch = table[(grids[index] * patches + row.patch) * patches + column.patch];

        const real u = row.across, v = column.across;
        real energy = 0, slope_u = 0, slope_v = 0;
        for (int power = 3; power >= 0; power--) {
            const real* k = patch.coefficients[power];
            slope_u = slope_u * u + energy;
            energy = energy * u + ((k[3] * v + k[2]) * v + k[1]) * v + k[0];
            slope_v = slope_v * u + (3 * k[3] * v + 2 * k[2]) * v + k[1];
        }
        Effect<5> effect;
        effect.whole.add_energy(energy);
        effect.pull(0, links, phi, slope_u * patches / (2 * PI));
        effect.pull(1, links, psi, slope_v * patches / (2 * PI));
        effect.add_to(batch, frame, atoms, tally);
    }
    tally.store(partials, frame);
}
