// The grid of the pair search, as mdflow/backends/columns.py describes it.

#include "box.cuh"

inline constexpr int CLUSTER = 8;

// An atom in the brick, with its charge or its type.
struct alignas(16) Point {
    Vec position;
    real value;
};

// One frame's cells.
struct Columns {
    Vector<int> shape;
    Vec density;  // cells in a nm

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
    Point* points;              // (slot)
    int* members;               // (slot): the atom, in the numbering of the pass
    int count;                  // atoms on this side
    int cells;                  // room for each frame in `starts`
};
