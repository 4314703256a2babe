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

extern "C" __global__ void fill_cells(Grid grid, const Ticket* tickets, int* arrivals) {
    const int member = thread_in_frame();
    if (member >= grid.count) return;
    const Ticket ticket = tickets[blockIdx.y * grid.count + member];
    arrivals[grid.starts[ticket.cell] + ticket.arrival] = member;
}

// The order of arrival changes from run to run, so each cell's atoms are put in the order of their indices.
extern "C" __global__ void order_cells(Batch batch, Grid grid, Side side, const Ticket* tickets, const int* arrivals) {
    const int member = thread_in_frame(), frame = blockIdx.y;
    if (member >= grid.count) return;
    const int cell = tickets[frame * grid.count + member].cell, first = grid.starts[cell], stop = grid.starts[cell + 1];
    int slot = first;
    for (int other = first; other < stop; other++) slot += arrivals[other] < member;
    const int number = side.first + member;
    grid.points[slot] = {wrapped(batch, frame, side.atoms[number]), slot};
    grid.tags[slot] = {side.charges ? side.charges[number] : 0, side.types ? side.types[number] : 0, number};
}
