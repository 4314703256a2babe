// A counting sort of every frame's atoms into its grid, in three kernels. Between the first two, sort.py takes the
// running sum of the counts. A tile has its own three kernels, which keep only its atoms and its ghosts.

#include "batch.cuh"
#include "columns.cuh"

// A pass's atoms, of which the grid takes those from `first` on. Mirrored in sort.py.
struct Side {
    const int* atoms;
    const real* charges;  // or null
    const int* types;     // or null
    int first;
};

// An atom's cell among all the batch's, and the order in which it happened to arrive there.
struct alignas(8) CellRank {
    int cell, arrival;
};

// An atom and its cell, before the atoms of each cell are put in order.
struct alignas(8) CellMember {
    int cell, member;
};

__device__ inline Vec wrapped(const Batch& batch, int frame, int atom) {
    return batch.boxes[frame].into_brick(batch.position(frame, atom).as<double>()).as<real>();
}

// Puts an atom into its slot of the grid, and returns that slot. A cell's atoms go in the order of their indices, since
// the order of arrival changes from run to run.
__device__ inline int place(const Batch& batch, const Grid& grid, const Side& side, int frame, CellMember own,
                            const CellMember* cell_members) {
    const int first = grid.starts[own.cell], stop = grid.starts[own.cell + 1], number = side.first + own.member;
    int slot = first;
    for (int other = first; other < stop; other++) slot += cell_members[other].member < own.member;
    grid.points[slot] = {wrapped(batch, frame, side.atoms[number]), slot};
    grid.attributes[slot] = {side.charges ? side.charges[number] : 0, side.types ? side.types[number] : 0, number};
    return slot;
}

// Finds each atom's cell, and counts the cell's atoms in `counts[cell + 1]`.
extern "C" __global__ void count_cells(Batch batch, Grid grid, Side side, int* counts, CellRank* ranks) {
    const int member = thread_in_frame(), frame = blockIdx.y;
    if (member >= grid.count) return;
    const Columns columns(batch.boxes[frame], grid.shapes[frame]);
    const int cell = frame * grid.cells + columns.cell_of(wrapped(batch, frame, side.atoms[side.first + member]));
    ranks[frame * grid.count + member] = {cell, atomicAdd(counts + cell + 1, 1)};
}

// Groups the atoms by cell, in their order of arrival.
extern "C" __global__ void fill_cells(Grid grid, const CellRank* ranks, CellMember* cell_members) {
    const int member = thread_in_frame();
    if (member >= grid.count) return;
    const CellRank rank = ranks[blockIdx.y * grid.count + member];
    cell_members[grid.starts[rank.cell] + rank.arrival] = {rank.cell, member};
}

// Fills the grid. The threads follow `cell_members`, so that a warp writes to one stretch of slots.
extern "C" __global__ void order_cells(Batch batch, Grid grid, Side side, const CellMember* cell_members) {
    if (thread_in_frame() >= grid.count) return;
    place(batch, grid, side, blockIdx.y, cell_members[blockIdx.y * grid.count + thread_in_frame()], cell_members);
}

// The block whose atoms a tile keeps in one frame. Mirrored in `Regions.bounds` of mdflow/backends/tiles.py.
struct TileBounds {
    Vec middle, half;

    __device__ bool holds_image_of(Vec position, const Lattice& lattice) const {
        const auto& [a, b, c, inverse_edge] = lattice;
        const Vec offset = position - middle;
        for (real k = ceil((offset.z - half.z) * inverse_edge.z); k <= (offset.z + half.z) * inverse_edge.z; k++) {
            const Vec level = offset - c * k;
            for (real j = ceil((level.y - half.y) * inverse_edge.y); j <= (level.y + half.y) * inverse_edge.y; j++) {
                const real x = level.x - j * b.x;
                if (fabs(x - a.x * rint(x * inverse_edge.x)) <= half.x) return true;
            }
        }
        return false;
    }
};

// Counts a tile's atoms and ghosts in `counts[cell + 1]`, and marks them in `kept`. That has a word of bits for each
// warp of the launch, since anything more for each atom would outweigh the grid of a small tile.
extern "C" __global__ void count_tile_cells(Batch batch, Grid grid, Side side, const TileBounds* bounds,
                                            const int2* turns, int* counts, unsigned* kept) {
    const int member = thread_in_frame(), frame = blockIdx.y;
    bool keep = false;
    if (member < grid.count) {
        const Vec v = wrapped(batch, frame, side.atoms[side.first + member]);
        keep = turns[frame].x || bounds[frame].holds_image_of(v, Lattice(batch.boxes[frame]));
        if (keep) {
            const Columns columns(batch.boxes[frame], grid.shapes[frame]);
            atomicAdd(counts + frame * grid.cells + columns.cell_of(v) + 1, 1);
        }
    }
    const unsigned keepers = __ballot_sync(ALL_LANES, keep);
    if (lane() == 0) kept[frame * (gridDim.x * THREADS / WARP) + member / WARP] = keepers;
}

// Groups the kept atoms by cell, in their order of arrival. It counts `counts` back down to zero.
extern "C" __global__ void fill_tile_cells(Batch batch, Grid grid, Side side, const unsigned* kept, int* counts,
                                           CellMember* cell_members) {
    const int member = thread_in_frame(), frame = blockIdx.y;
    if (!(kept[frame * (gridDim.x * THREADS / WARP) + member / WARP] >> lane() & 1)) return;
    const Columns columns(batch.boxes[frame], grid.shapes[frame]);
    const int cell = frame * grid.cells + columns.cell_of(wrapped(batch, frame, side.atoms[side.first + member]));
    cell_members[grid.starts[cell] + atomicSub(counts + cell + 1, 1) - 1] = {cell, member};
}

// Fills the slots from `first` to `stop` of a tile's grid, and any `rows` of its `TileSums`. One launch takes all frames.
extern "C" __global__ void order_tile_cells(Batch batch, Grid grid, Side side, const CellMember* cell_members, int first,
                                            int stop, int64* rows) {
    if (thread_in_frame() >= stop - first) return;
    const CellMember own = cell_members[first + thread_in_frame()];
    const int frame = own.cell / grid.cells, slot = place(batch, grid, side, frame, own, cell_members);
    if (rows) rows[slot] = batch.index(frame, side.atoms[side.first + own.member]);
}
