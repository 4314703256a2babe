// The grid of the pair search, as mdflow/backends/columns.py describes it.

#include "box.cuh"

inline constexpr int CLUSTER = 8;

// What the search needs of an atom in the brick.
struct alignas(16) Point {
    Vec position;
    int slot;
};

// And what is needed once it has been found.
struct alignas(16) Tag {
    real charge;
    int type;    // for Lennard-Jones
    int member;  // its number in the pass
};

struct Atom {
    Vec position;
    real charge;
    int type, member;
};

// One frame's cells.
struct Columns {
    Vector<int> shape;
    Vec density;  // cells in a nm

    Columns() = default;
    __device__ Columns(const Box& box, Vector<int> shape)
        : shape(shape), density{shape.x / real(box.a.x), shape.y / real(box.b.y), shape.z / real(box.c.z)} {}

    __device__ int bin_x(real x) const { return bin(x * density.x, shape.x); }
    __device__ int bin_y(real y) const { return bin(y * density.y, shape.y); }
    __device__ int bin_z(real z) const { return bin(z * density.z, shape.z); }

    __device__ int cell(int x, int y, int z) const {
        const int column = x * shape.y + (x & 1 ? shape.y - 1 - y : y);
        return column * shape.z + (column & 1 ? shape.z - 1 - z : z);
    }

private:
    __device__ static int bin(real place, int bins) { return min(int(fmin(fmax(place, real(0)), real(bins))), bins - 1); }
};

// One side of a pass, for a whole batch, in snake order.
// A slot is a place in that order, and counts through all the frames. Mirrored in pairs.py.
struct Grid {
    const Vector<int>* shapes;  // (frame)
    const int* starts;          // (frame, cell) and one more: each cell's first slot
    Point* points;              // (slot), and room for the search to read a warp's worth more
    Tag* tags;                  // (slot)
    int count;                  // atoms on this side
    int cells;                  // room for each frame in `starts`

    __device__ Atom atom_at(Point point) const {
        const Tag tag = tags[point.slot];
        return {point.position, tag.charge, tag.type, tag.member};
    }
};
