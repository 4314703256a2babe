// The evaluation of one bonded interaction.
// Options: FORM is a struct of forms.cuh, and GEOMETRY the struct of geometry.cuh that gives its coordinate.

#include "forms.cuh"

constexpr int LINKS = GEOMETRY::LINKS, ATOMS = LINKS + 1;

// The atoms of one interaction. Two or four are read in one access.
struct alignas(sizeof(int) * (ATOMS == 3 ? 1 : ATOMS)) Chain {
    int atoms[ATOMS];
};

// Adds the forces and the virial of a form's result, which is either a slope or the gradients themselves.
template <class Geometry>
__device__ void apply(Interaction<ATOMS>& interaction, const Vec* links, const Geometry& geometry, EnergySlope result) {
    interaction.apply_slope(0, links, geometry, result.slope);
}

template <int COUNT>
__device__ void apply(Interaction<ATOMS>& interaction, const Vec* links, Links<COUNT>, EnergyGradients<COUNT> result) {
    interaction.apply_slope(0, links, result, 1);
}

// Returns an interaction's forces, and its energy and virial added to `sum`.
__device__ inline Interaction<ATOMS> evaluate(const Vec* links, const FORM& form, const Contribution& sum = {}) {
    const GEOMETRY geometry(links);
    const auto result = form(geometry.value);
    Interaction<ATOMS> interaction = {{}, sum};
    #pragma unroll
    for (Vec& force : interaction.forces) force = -force;  // The compiler leaves out an addition to -0, but not to +0.
    interaction.energy_virial.add_energy(result.energy);
    apply(interaction, links, geometry, result);
    return interaction;
}
