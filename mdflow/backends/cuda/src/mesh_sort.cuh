// Kernels that sort each mesh's atoms by the row in which their splines begin. It is a counting sort, and the order
// within a row is left to chance.

#include "mesh.cuh"

// An atom with its charge.
struct alignas(16) Site {
    Vector<Fraction> place;
    real charge;
};

// An atom with the number of those that were counted in its row before it.
struct alignas(16) RankedAtom {
    Vector<Fraction> place;
    int rank;
};

// The arrays of the sort. Mirrored in mesh.py.
struct SortedAtoms {
    int* counts;         // (mesh, x, y), all zero between stacks
    int* filled;         // (mesh of the batch): the slots that planes have taken so far
    int* starts;         // (mesh, x, NY + 1): each row's first slot, and then the end of the plane's last row
    RankedAtom* ranked;  // (mesh, atom)
    Site* sites;         // (mesh, slot)
    int* atoms;          // (mesh, slot): the atom's number in the frame, if `gather` follows this order
    int slots;           // for each mesh

    __device__ int64 index(int mesh, int slot) const { return int64(mesh) * slots + slot; }
    __device__ int* plane_counts(int x) const { return counts + (blockIdx.y * NX + x) * NY; }
    __device__ int* plane_starts(int x) const { return starts + (blockIdx.y * NX + x) * (NY + 1); }
};

// Counts the atoms of each row. A thread takes one atom.
extern "C" __global__ void count_rows(Batch batch, int first, Mesh mesh, SortedAtoms sorted) {
    const auto [frame, begin, end] = Source(batch, mesh, first + blockIdx.y);
    if (begin + thread_in_frame() >= end) return;
    const Vector<Fraction> place = mesh.place(batch, frame, begin + thread_in_frame());
    const int rank = atomicAdd(sorted.plane_counts(point_before(place.x, NX)) + point_before(place.y, NY), 1);
    sorted.ranked[sorted.index(blockIdx.y, thread_in_frame())] = {place, rank};
}

// Gives each row its slots, and clears the counts. A warp takes one plane, whose rows follow each other.
extern "C" __global__ void start_rows(int first, SortedAtoms sorted) {
    const int x = thread_in_frame() / WARP;
    if (x >= NX) return;
    int *counts = sorted.plane_counts(x), *starts = sorted.plane_starts(x);
    int in_plane = 0;
    for (int y = lane(); y < NY; y += WARP) in_plane += counts[y];
    in_plane = warp_sum(in_plane);
    int slot = uniform(lane() ? 0 : atomicAdd(sorted.filled + first + blockIdx.y, in_plane));
    if (lane() == 0) starts[0] = slot;
    for (int y = lane(); y - lane() < NY; y += WARP) {
        const int end = slot + running_sum(y < NY ? counts[y] : 0);
        if (y < NY) {
            starts[y + 1] = end;
            counts[y] = 0;
        }
        slot = __shfl_sync(ALL_LANES, end, WARP - 1);
    }
}

// Moves each atom to its slot. A thread takes one atom.
extern "C" __global__ void fill_rows(Batch batch, int first, Mesh mesh, SortedAtoms sorted) {
    const auto [frame, begin, end] = Source(batch, mesh, first + blockIdx.y);
    const int index = begin + thread_in_frame();
    if (index >= end) return;
    const auto [place, rank] = sorted.ranked[sorted.index(blockIdx.y, thread_in_frame())];
    const int slot = sorted.plane_starts(point_before(place.x, NX))[point_before(place.y, NY)] + rank;
    sorted.sites[sorted.index(blockIdx.y, slot)] = {place, mesh.charges[index]};
    if constexpr (HAS_FIELDS && !GROUPS) sorted.atoms[sorted.index(blockIdx.y, slot)] = mesh.atoms[index];
}
