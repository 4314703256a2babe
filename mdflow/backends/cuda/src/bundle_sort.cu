// The kernels that come before and after sort.cu has sorted the bundles' centres.

#include "batch.cuh"
#include "bundles.cuh"
#include "crossing.cuh"

// Takes the point between a bundle's two farthest atoms as its centre. Bond angles are obtuse, so no other centre gives
// a smaller radius.
extern "C" __global__ void find_centres(Batch batch, const Bundle* bundles, int count, Vec* centres) {
    const int number = thread_in_frame(), frame = blockIdx.y;
    if (number >= count) return;
    const auto position = [&](int k) { return batch.position(frame, bundles[number].atoms[k]); };
    Vec arms[] = {position(1) - position(0), position(2) - position(0)};
    const auto in_double = [&](int k) { return position(k + 1).as<double>() - position(0).as<double>(); };
    mend_bonds(batch.boxes[frame], arms, in_double);
    const auto [a, b] = arms;
    const Vec longer = dot(a, a) > dot(b, b) ? a : b;
    const Vec ends = dot(a - b, a - b) > dot(longer, longer) ? a + b : longer;
    centres[int64(frame) * count + number] = position(0) + ends * real(0.5);
}

// Fills in the atoms and the radius of each slot's bundle. A frame's atoms may be any distance apart.
extern "C" __global__ void fill_bundles(Batch batch, const Bundle* bundles, BundleGrid grid) {
    const int frame = blockIdx.y, slot = frame * grid.centres.count + min(thread_in_frame(), grid.centres.count - 1);
    const int number = grid.centres.attributes[slot].member;
    const Bundle bundle = bundles[number];
    const Vec centre = grid.centres.points[slot].position;
    const auto position = [&](int k) { return batch.position(frame, bundle.atoms[k]); };
    Vec offsets[] = {position(0) - centre, position(1) - centre, position(2) - centre};
    mend_bonds(batch.boxes[frame], offsets, [&](int k) { return position(k).as<double>() - centre.as<double>(); });
    real radius2 = 0;
    #pragma unroll
    for (int k = 0; k < BUNDLE; k++) {
        grid.atoms[k][slot] = {offsets[k], bundle.charges[k]};
        radius2 = fmax(radius2, dot(offsets[k], offsets[k]));
    }
    const float radius = sqrt(radius2);
    grid.bundles[slot] = {bundle.traits, number, radius};
    // Floats that are not negative have the order of their bits.
    const unsigned largest = warp_max(__float_as_uint(radius));
    if (lane() == 0) atomicMax(grid.max_radii + frame, largest);
}
