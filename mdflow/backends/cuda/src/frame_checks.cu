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

// What the search reads of every atom of the sample that it meets.
struct alignas(16) Link {
    Vec offset;     // from the corner of its cell, in units of the reach
    int following;  // 1 more than the next member in its bucket, or 0 for none
};

// What the search reads only of an atom that seems to be within reach.
struct alignas(16) Identity {
    int cell;        // its cell's three indices, of INDEX_BITS each
    unsigned image;  // the periodic image in which the file has it, in IMAGE_RADIX
    int atom;
};

// An atom of the sample in the grid of linked cells.
struct Member {
    Link link;
    Identity identity;
};

// The cells of one frame.
struct alignas(16) Cells {
    Vector<int> shape;
    Vec a, b, c;  // the edges of a cell, in units of the reach

    __device__ Vec vector(Vec in_cells) const { return a * in_cells.x + b * in_cells.y + c * in_cells.z; }
};

// The sample and its grid, for a whole batch. Mirrored in frame_checks.py.
struct ContactGrid {
    const int* atoms;
    Cells* cells;     // (frame)
    Member* members;  // (frame, member)
    int* heads;       // (frame, bucket): 1 more than its first member, or 0 for none
    int size, bucket_bits, bonded_span;
    real reach;

    // Returns the head of the list of a cell's bucket. Columns are hashed, so that empty space takes no memory, and a
    // column's cells have neighbouring buckets, which the memory serves together.
    __device__ int& head(int frame, int cell) const {
        const unsigned bucket = ((cell >> INDEX_BITS) * 2654435761u >> (32 - bucket_bits)) + (cell & INDEX_MASK);
        return (heads + (int64(frame) << bucket_bits))[bucket & ((1u << bucket_bits) - 1)];
    }
};

// Divides a frame's box into the most cells that are at least `reach` wide. One thread takes the frame.
extern "C" __global__ void divide_box(const Box* boxes, ContactGrid grid) {
    if (threadIdx.x != 0) return;
    const Box& box = boxes[blockIdx.y];
    const Reciprocal reciprocal(box);
    const auto fit = [&](Vec v) { return int(fmin(fmax(rsqrt(dot(v, v)) / grid.reach, real(1)), real(MAX_CELLS))); };
    const Vector<int> shape = {fit(reciprocal.a), fit(reciprocal.b), fit(reciprocal.c)};
    const auto edge = [&](DoubleVec v, int count) { return v.as<real>() * (1 / (count * grid.reach)); };
    grid.cells[blockIdx.y] = {shape, edge(box.a, shape.x), edge(box.b, shape.y), edge(box.c, shape.z)};
}

// Inserts each atom of the sample into the linked list of its cell. A thread takes one atom.
extern "C" __global__ void link_cells(const Input* positions, int atoms, const Box* boxes, ContactGrid grid) {
    const int frame = blockIdx.y, number = thread_in_frame();
    const Box& box = boxes[frame];
    if (!(box.a.x > 0) || number >= grid.size) return;
    const Cells cells = grid.cells[frame];
    Identity own = {0, 0, grid.atoms[number]};
    const DoubleVec v = positions[int64(frame) * atoms + own.atom].as<double>();
    const double c = v.z / box.c.z, b = (v.y - c * box.c.y) / box.b.y, a = (v.x - c * box.c.x - b * box.b.x) / box.a.x;
    const auto bin_axis = [&](double fraction, int count) {
        const double whole = floor(fraction), within = (fraction - whole) * count;
        const int index = max(min(int(within), count - 1), 0);
        own.cell = own.cell << INDEX_BITS | index;
        own.image = own.image * IMAGE_RADIX + int(whole);
        return real(within - index);
    };
    const Vec offset = {bin_axis(a, cells.shape.x), bin_axis(b, cells.shape.y), bin_axis(c, cells.shape.z)};
    const int following = atomicExch(&grid.head(frame, own.cell), number + 1);
    grid.members[int64(frame) * grid.size + number] = {{cells.vector(offset), following}, own};
}

// A member searches its own cell, which is neighbour 0, and half of the 26 around it.
constexpr int NEIGHBOURS = 14;

__device__ inline Vector<int> step_to(int neighbour) {
    const int code = neighbour + 13;
    return {code / 9 - 1, code / 3 % 3 - 1, code % 3 - 1};
}

// The cell that is one step from another.
struct Neighbour {
    int cell = 0;
    unsigned image = 0;  // the boxes that the step crosses, in IMAGE_RADIX

    __device__ Neighbour(int origin, Vector<int> step, Vector<int> shape) {
        add_axis((origin >> 2 * INDEX_BITS) + step.x, shape.x);
        add_axis((origin >> INDEX_BITS & INDEX_MASK) + step.y, shape.y);
        add_axis((origin & INDEX_MASK) + step.z, shape.z);
    }

private:
    __device__ void add_axis(int index, int count) {
        const int boxes = (index >= count) - (index < 0);
        cell = (cell << INDEX_BITS) + index - boxes * count;
        image = image * IMAGE_RADIX + boxes;
    }
};

// Counts close pairs by distance. A thread takes one member.
// `counts` is (frame, 2, BINS): the pairs that lie in one image, and then those that cross a face of the cell.
extern "C" __global__ void count_contacts(const Box* boxes, ContactGrid grid, real bins_per_log_square, int* counts) {
    __shared__ Vector<int> steps[NEIGHBOURS];
    __shared__ Vec corners[NEIGHBOURS];
    __shared__ int heads[NEIGHBOURS][THREADS];
    const int frame = blockIdx.y;
    if (!(boxes[frame].a.x > 0)) return;
    const Cells& cells = grid.cells[frame];
    if (threadIdx.x < NEIGHBOURS) {
        steps[threadIdx.x] = step_to(threadIdx.x);
        corners[threadIdx.x] = cells.vector(steps[threadIdx.x].as<real>());
    }
    __syncthreads();
    if (thread_in_frame() >= grid.size) return;
    const Member* members = grid.members + int64(frame) * grid.size;
    const Link own_link = members[thread_in_frame()].link;
    const Identity own = members[thread_in_frame()].identity;

    // Most lists are empty. A thread notes those that are not, and walks them in one loop, so that lanes seldom wait.
    const Vector<int> shape = cells.shape;
    unsigned left = 0;  // a bit for each neighbour whose list has yet to be walked
    #pragma unroll
    for (int number = 0; number < NEIGHBOURS; number++) {
        const int cell = Neighbour(own.cell, step_to(number), shape).cell;
        // In its own cell a member meets only those that follow it in the list, so a pair counts once.
        const int head = number ? grid.head(frame, cell) : own_link.following;
        heads[number][threadIdx.x] = head;
        left |= (head != 0) << number;
    }
    for (int next = 0, number = 0; next || left;) {
        if (!next) {
            number = 31 - __clz(left);
            left ^= 1 << number;
            next = heads[number][threadIdx.x];
        }
        const Member& member = members[next - 1];
        const Link link = member.link;
        next = link.following;
        const Vec v = corners[number] + link.offset - own_link.offset;
        if (!(dot(v, v) < 1)) continue;
        const Identity other = member.identity;
        const Neighbour neighbour(own.cell, steps[number], shape);
        if (other.cell != neighbour.cell || abs(other.atom - own.atom) <= grid.bonded_span) continue;
        const int bin = fmin(__logf(dot(v, v)) * bins_per_log_square, real(BINS - 1));
        atomicAdd(counts + (2 * frame + (other.image - own.image != neighbour.image)) * BINS + bin, 1);
    }
}
