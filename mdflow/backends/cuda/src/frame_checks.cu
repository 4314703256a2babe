// Kernels that test whether frames belong to their box and topology, as mdflow/backends/cpu/frame_checks.py does.
// Options: INPUT is the precision in which the positions were read, and BINS the length of a histogram of contacts.

#include "box.cuh"

using Input = Vector<INPUT>;

// Finds bonds whose length is outside their limits. `broken` is (frame, 2), and gets 1 + the index of an atom of such a
// bond: in the first column for a bond that lies in one image, and in the second for one that crosses a face of the
// cell.
extern "C" __global__ void find_broken_bonds(const Input* positions, int atoms, const Box* boxes, const int2* bonds,
                                             const float2* squared_limits, int count, int* broken) {
    const int frame = blockIdx.y;
    if (thread_in_frame() >= count) return;
    const int2 bond = bonds[thread_in_frame()];
    const float2 limits = squared_limits[thread_in_frame()];
    const auto is_whole = [=](auto v) { return dot(v, v) >= limits.x && dot(v, v) <= limits.y; };
    const Input* points = positions + int64(frame) * atoms;
    if (is_whole(points[bond.y] - points[bond.x])) return;
    const DoubleVec direct = points[bond.y].as<double>() - points[bond.x].as<double>(),
                    image = boxes[frame].nearest(direct);
    if (!is_whole(image)) atomicMax(broken + 2 * frame + (dot(image, image) < 0.999 * dot(direct, direct)), bond.x + 1);
}

constexpr int MAX_CELLS = 1024;    // along each cell vector
constexpr int IMAGE_RADIX = 1021;  // An atom's three image counts are the digits of one number in this radix.
constexpr int INDEX_BITS = 10, INDEX_MASK = MAX_CELLS - 1;

// An atom of the sample in the grid of linked cells.
struct alignas(32) Member {
    Vec offset;      // within its cell, in cells
    int cell;        // its cell's three indices, of INDEX_BITS each
    unsigned image;  // the periodic image in which the file has it, in IMAGE_RADIX
    int atom;
    int following;   // 1 more than the next member in its bucket, or 0 for none
};

// The sample and its grid, for a whole batch. Mirrored in frame_checks.py.
struct ContactGrid {
    const int* atoms;
    Member* members;  // (frame, member)
    int* heads;       // (frame, bucket): 1 more than its first member, or 0 for none
    int size, bucket_bits, bonded_span;
    real reach;

    // Returns the head of the list of a cell's bucket. Cells are hashed, so that empty space takes no memory.
    __device__ int& head(int frame, int cell) const {
        return heads[(int64(frame) << bucket_bits) + (cell * 2654435761u >> (32 - bucket_bits))];
    }

    // Returns how many cells of at least `reach` in width fit along each cell vector.
    __device__ Vector<int> shape(const Box& box) const {
        const Reciprocal reciprocal(box);
        const auto cells = [&](Vec v) { return int(fmin(fmax(rsqrt(dot(v, v)) / reach, real(1)), real(MAX_CELLS))); };
        return {cells(reciprocal.a), cells(reciprocal.b), cells(reciprocal.c)};
    }
};

__device__ inline int cell_at(int x, int y, int z) { return (x << INDEX_BITS | y) << INDEX_BITS | z; }

// Returns the grid's shape, which one thread works out for its block. Both kernels must get the same shape.
__device__ inline Vector<int> shared_shape(const ContactGrid& grid, const Box& box) {
    __shared__ Vector<int> shape;
    if (threadIdx.x == 0) shape = grid.shape(box);
    __syncthreads();
    return shape;
}

// Inserts each atom of the sample into the linked list of its cell. A thread takes one atom.
extern "C" __global__ void link_cells(const Input* positions, int atoms, const Box* boxes, ContactGrid grid) {
    const int frame = blockIdx.y, number = thread_in_frame();
    const Box& box = boxes[frame];
    if (!(box.a.x > 0)) return;
    const Vector<int> shape = shared_shape(grid, box);
    if (number >= grid.size) return;
    Member member = {};
    member.atom = grid.atoms[number];
    const DoubleVec v = positions[int64(frame) * atoms + member.atom].as<double>();
    const double c = v.z / box.c.z, b = (v.y - c * box.c.y) / box.b.y, a = (v.x - c * box.c.x - b * box.b.x) / box.a.x;
    const auto bin_axis = [&](double fraction, int cells, real& offset) {
        const double whole = floor(fraction), within = (fraction - whole) * cells;
        const int index = max(min(int(within), cells - 1), 0);
        offset = within - index;
        member.cell = member.cell << INDEX_BITS | index;
        member.image = member.image * IMAGE_RADIX + int(whole);
    };
    bin_axis(a, shape.x, member.offset.x);
    bin_axis(b, shape.y, member.offset.y);
    bin_axis(c, shape.z, member.offset.z);
    member.following = atomicExch(&grid.head(frame, member.cell), number + 1);
    grid.members[int64(frame) * grid.size + number] = member;
}

// Wraps a cell index that is at most one outside the grid, and returns by how many boxes it lay outside.
__device__ inline int wrap_index(int& index, int cells) {
    const int boxes = (index >= cells) - (index < 0);
    index -= boxes * cells;
    return boxes;
}

// Counts close pairs by distance. Each member searches its own cell and half of the neighbouring ones.
// `counts` is (frame, 2, BINS): the pairs that lie in one image, and then those that cross a face of the cell.
extern "C" __global__ void count_contacts(const Box* boxes, ContactGrid grid, real bins_per_log_square, int* counts) {
    const int frame = blockIdx.y;
    if (!(boxes[frame].a.x > 0)) return;
    const Vector<int> shape = shared_shape(grid, boxes[frame]);
    if (thread_in_frame() >= grid.size) return;
    const Member* members = grid.members + int64(frame) * grid.size;
    const Member own = members[thread_in_frame()];
    const Lattice lattice(boxes[frame]);
    // The edges of a cell, in units of the reach.
    const Vec a = lattice.a * (1 / (shape.x * grid.reach)), b = lattice.b * (1 / (shape.y * grid.reach));
    const Vec c = lattice.c * (1 / (shape.z * grid.reach));
    for (int neighbour = 13; neighbour < 27; neighbour++) {
        const Vector<int> step = {neighbour / 9 - 1, neighbour / 3 % 3 - 1, neighbour % 3 - 1};
        int x = (own.cell >> 2 * INDEX_BITS) + step.x, y = (own.cell >> INDEX_BITS & INDEX_MASK) + step.y;
        int z = (own.cell & INDEX_MASK) + step.z;
        const int boxes_x = wrap_index(x, shape.x), boxes_y = wrap_index(y, shape.y), boxes_z = wrap_index(z, shape.z);
        const unsigned shift = (boxes_x * IMAGE_RADIX + boxes_y) * IMAGE_RADIX + boxes_z;
        const int cell = cell_at(x, y, z);
        // In its own cell a member meets only those that follow it in the list, so a pair counts once.
        for (int next = neighbour == 13 ? own.following : grid.head(frame, cell); next;) {
            const Member other = members[next - 1];
            next = other.following;
            const Vec separation = step.as<real>() + other.offset - own.offset,
                      v = a * separation.x + b * separation.y + c * separation.z;
            if (other.cell != cell || abs(other.atom - own.atom) <= grid.bonded_span || !(dot(v, v) < 1)) continue;
            const int bin = fmin(__logf(dot(v, v)) * bins_per_log_square, real(BINS - 1));
            atomicAdd(counts + (2 * frame + (other.image - own.image != shift)) * BINS + bin, 1);
        }
    }
}
