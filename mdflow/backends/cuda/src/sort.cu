// A counting sort of every frame's atoms into its grid. Between the first two kernels, the counts are summed up.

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
struct alignas(8) Ticket {
    int cell, arrival;
};

struct alignas(8) Arrival {
    int cell, member;
};

__device__ inline Vec wrapped(const Batch& batch, int frame, int atom) {
    return batch.boxes[frame].into_brick(batch.position(frame, atom).as<double>()).as<real>();
}

// `counts[cell + 1]` counts a cell's atoms.
extern "C" __global__ void count_cells(Batch batch, Grid grid, Side side, int* counts, Ticket* tickets) {
    const int member = thread_in_frame(), frame = blockIdx.y;
    if (member >= grid.count) return;
    const Columns columns(batch.boxes[frame], grid.shapes[frame]);
    const Vec v = wrapped(batch, frame, side.atoms[side.first + member]);
    const int cell = frame * grid.cells + columns.cell(columns.bin_x(v.x), columns.bin_y(v.y), columns.bin_z(v.z));
    tickets[frame * grid.count + member] = {cell, atomicAdd(counts + cell + 1, 1)};
}

extern "C" __global__ void fill_cells(Grid grid, const Ticket* tickets, Arrival* arrivals) {
    const int member = thread_in_frame();
    if (member >= grid.count) return;
    const Ticket ticket = tickets[blockIdx.y * grid.count + member];
    arrivals[grid.starts[ticket.cell] + ticket.arrival] = {ticket.cell, member};
}

// The order of arrival changes from run to run, so each cell's atoms are put in the order of their indices.
// The threads follow the arrivals, so that a warp writes to one stretch of slots.
extern "C" __global__ void order_cells(Batch batch, Grid grid, Side side, const Arrival* arrivals) {
    if (thread_in_frame() >= grid.count) return;
    const int frame = blockIdx.y;
    const auto [cell, member] = arrivals[frame * grid.count + thread_in_frame()];
    const int first = grid.starts[cell], stop = grid.starts[cell + 1], number = side.first + member;
    int slot = first;
    for (int other = first; other < stop; other++) slot += arrivals[other].member < member;
    grid.points[slot] = {wrapped(batch, frame, side.atoms[number]), slot};
    grid.tags[slot] = {side.charges ? side.charges[number] : 0, side.types ? side.types[number] : 0, number};
}
