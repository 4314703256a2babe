// A counting sort of every frame's atoms into its grid, in three kernels. Between the first two, pairs.py takes the
// running sum of the counts.

#include "batch.cuh"
#include "columns.cuh"

// A pass's atoms, of which the grid takes those from `first` on. Mirrored in pairs.py.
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

// Finds each atom's cell, and counts the cell's atoms in `counts[cell + 1]`.
extern "C" __global__ void count_cells(Batch batch, Grid grid, Side side, int* counts, CellRank* ranks) {
    const int member = thread_in_frame(), frame = blockIdx.y;
    if (member >= grid.count) return;
    const Columns columns(batch.boxes[frame], grid.shapes[frame]);
    const Vec v = wrapped(batch, frame, side.atoms[side.first + member]);
    const int cell = frame * grid.cells + columns.cell(columns.bin_x(v.x), columns.bin_y(v.y), columns.bin_z(v.z));
    ranks[frame * grid.count + member] = {cell, atomicAdd(counts + cell + 1, 1)};
}

// Groups the atoms by cell, in their order of arrival.
extern "C" __global__ void fill_cells(Grid grid, const CellRank* ranks, CellMember* cell_members) {
    const int member = thread_in_frame();
    if (member >= grid.count) return;
    const CellRank rank = ranks[blockIdx.y * grid.count + member];
    cell_members[grid.starts[rank.cell] + rank.arrival] = {rank.cell, member};
}

// Fills the grid, with each cell's atoms in the order of their indices, since the order of arrival changes from run to
// run. The threads follow `cell_members`, so that a warp writes to one stretch of slots.
extern "C" __global__ void order_cells(Batch batch, Grid grid, Side side, const CellMember* cell_members) {
    if (thread_in_frame() >= grid.count) return;
    const int frame = blockIdx.y;
    const auto [cell, member] = cell_members[frame * grid.count + thread_in_frame()];
    const int first = grid.starts[cell], stop = grid.starts[cell + 1], number = side.first + member;
    int slot = first;
    for (int other = first; other < stop; other++) slot += cell_members[other].member < member;
    grid.points[slot] = {wrapped(batch, frame, side.atoms[number]), slot};
    grid.attributes[slot] = {side.charges ? side.charges[number] : 0, side.types ? side.types[number] : 0, number};
}
