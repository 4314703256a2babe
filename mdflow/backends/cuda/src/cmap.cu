// The CMAP kernel. The energy is a grid of bicubic patches over two adjoining dihedrals.

#include "geometry.cuh"

struct Patch {
    real coefficients[4][4];  // of u^i v^j
};

// The patch that holds an angle, and the fraction of the way across it at which the angle lies.
struct PatchPosition {
    int patch;
    real fraction;

    __device__ PatchPosition(real angle, int patches) {
        const real place = (angle / (2 * PI) + real(0.5)) * patches;
        patch = place > 0 ? min(int(place), patches - 1) : 0;
        fraction = place - patch;
    }
};

// A thread takes a few interactions. `chains` is (interaction, 5), `grids` says which map each uses, and `table` is
// (map, patches, patches).
extern "C" __global__ void cmap(Batch batch, double* partials, int count, const int* chains, const int* grids,
                                const Patch* table, int patches) {
    const int frame = blockIdx.y;
    EnergyVirial<real> thread_sum;
    for (int index = thread_in_frame(); index < count; index += gridDim.x * blockDim.x) {
        const int* atoms = chains + int64(index) * 5;
        Vec links[4];
        read_links(batch, frame, atoms, links);
        const Dihedral phi(links), psi(links + 1);
        const PatchPosition row(phi.value, patches), column(psi.value, patches);
        const Patch& patch = table[(grids[index] * patches + row.patch) * patches + column.patch];

        const real u = row.fraction, v = column.fraction;
        real energy = 0, slope_u = 0, slope_v = 0;
        for (int power = 3; power >= 0; power--) {
            const real* k = patch.coefficients[power];
            slope_u = slope_u * u + energy;
            energy = energy * u + ((k[3] * v + k[2]) * v + k[1]) * v + k[0];
            slope_v = slope_v * u + (3 * k[3] * v + 2 * k[2]) * v + k[1];
        }
        Interaction<5> interaction;
        interaction.energy_virial.add_energy(energy);
        interaction.apply_slope(0, links, phi, slope_u * patches / (2 * PI));
        interaction.apply_slope(1, links, psi, slope_v * patches / (2 * PI));
        interaction.add_to(batch, frame, atoms, thread_sum);
    }
    thread_sum.store(partials, frame);
}
