// Pairs at their nearest image, as mdflow/backends/images.py describes it: among ROWS rows in each of LAYERS layers.

#include "columns.cuh"

// Returns the shortest of the images that are tried.
__device__ inline Vec nearest(const Lattice& lattice, Vec v) {
    const auto& [a, b, c, inverse_edge] = lattice;
    Vec best = v;
    real least = 0;
    const real first_layer = rint(v.z * inverse_edge.z - real(LAYERS - 1) / 2);
    #pragma unroll 2
    for (int layer = 0; layer < LAYERS; layer++) {
        const Vec level = v - c * (first_layer + layer);
        const real first_row = rint(level.y * inverse_edge.y - real(ROWS - 1) / 2);
        #pragma unroll 2
        for (int row = 0; row < ROWS; row++) {
            const real x = level.x - b.x * (first_row + row), y = level.y - b.y * (first_row + row);
            const Vec image = {x - a.x * rint(x * inverse_edge.x), y, level.z};
            if (!(layer || row) || dot(image, image) < least) {
                best = image;
                least = dot(image, image);
            }
        }
    }
    return best;
}

// Evaluates a cluster against all the atoms, 32 at a time, in place of a `search`.
template <class Evaluator>
__device__ void evaluate_all_pairs(const Grid& grid, int frame, int first, int size, Evaluator& evaluate) {
    const int end = grid.first_slot(frame + 1);
    for (int begin = SPLIT ? grid.first_slot(frame) : first; begin < end; begin += WARP) {
        const int slot = begin + lane();
        const int partners = slot >= end ? 0 : SPLIT ? size : min(slot - first, size);
        evaluate(grid.points[min(slot, end - 1)], partners, begin + WARP >= end);
    }
}
