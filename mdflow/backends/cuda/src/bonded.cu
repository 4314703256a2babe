// All interactions of one FORM, whose coordinate is a GEOMETRY.

#include "forms.cuh"
#include "geometry.cuh"

extern "C" __global__ void bonded(Batch batch, double* partials, int count, const int* chains, const FORM* forms) {
    const int frame = blockIdx.y;
    Tally<double> tally;
    for (int index = thread_in_frame(); index < count; index += gridDim.x * blockDim.x) {
        const int* atoms = chains + int64(index) * (GEOMETRY::LINKS + 1);
        Vec links[GEOMETRY::LINKS];
        read_links(batch, frame, atoms, links);
        const GEOMETRY geometry(links);
        const EnergySlope result = forms[index](geometry.value);
        tally.add_energy(result.energy);
        pull(batch, frame, atoms, links, geometry, result.slope, tally);
    }
    tally.store(partials, frame);
}
