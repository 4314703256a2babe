// The clusters that each warp of the pair kernel takes: those of a whole frame, or those of one tile of it, as
// mdflow/backends/tiles.py describes.

#include "columns.cuh"

// The clusters of one warp. They start at every `step`-th slot from `first` on, and none reaches `stop`.
struct ClusterRange {
    int first, stop, step;
};

// The clusters of a tile in one frame. Mirrored in `_tile_clusters` of pairs.py.
struct TileClusters {
    Vector<int> first, stop;  // the cells that a block owns
    int turns, turn;          // the number of interleaved tiles and this one's turn, or zeros for a block
    int warps;                // the warps that share each *run*: a block's part of a column, or else all the slots

    // Returns the clusters of the frame's warp with this number.
    __device__ ClusterRange of_warp(int number, const Grid& grid, const Columns& columns, int frame) const {
        const int run = number / warps, offset = number % warps * CLUSTER;
        if (turns) {
            if (run) return {};
            const int first_slot = grid.first_slot(frame) + offset * turns + turn * CLUSTER;
            return {first_slot, grid.first_slot(frame + 1), warps * turns * CLUSTER};
        }
        const int rows = stop.y - first.y;
        if (run >= (stop.x - first.x) * rows || first.z == stop.z) return {};
        const int x = first.x + run / rows, y = first.y + run % rows;
        const int bottom = columns.cell(x, y, first.z), top = columns.cell(x, y, stop.z - 1);
        const int* starts = grid.starts + frame * grid.cells;
        return {starts[min(bottom, top)] + offset, starts[max(bottom, top) + 1], warps * CLUSTER};
    }
};
