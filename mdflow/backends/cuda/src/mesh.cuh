// What the kernels of the mesh sum share.

#include "batch.cuh"
#include "splines.cuh"

// Unrolling all the loops of a high order takes the compiler minutes.
constexpr int UNROLLED = ORDER <= 5 ? ORDER : 1;

// Mirrored in mesh.py.
struct Mesh {
    const int* atoms;
    const real* charges;
    const real* deconvolution;  // the three axes end to end
    const int* sources;         // their bounds in `atoms`
    int count;
    Vector<int> shape;
    real alpha;
    real charge_limit;  // what MAX_CHARGE stands for; a power of two

    __device__ int64 points() const { return int64(shape.x) * shape.y * shape.z; }
    __device__ int waves() const { return shape.x * shape.y * (shape.z / 2 + 1); }
    __device__ int row(int x, int y) const { return (x * shape.y + y) * shape.z; }

    // Where one of its atoms lies, counted in points.
    __device__ Exact place(const Batch& batch, int frame, int index) const {
        const Exact fraction = batch.boxes[frame].fractional(batch.position(frame, atoms[index]).as<double>());
        return {fraction.x * shape.x, fraction.y * shape.y, fraction.z * shape.z};
    }
};

// What a block's mesh holds: one frame's atoms from `begin` to `end`.
struct Source {
    int frame, begin, end;

    __device__ Source(const Batch& batch, const Mesh& mesh, int number) : frame(number), begin(0), end(mesh.count) {
        if constexpr (GROUPS) {
            frame = number % batch.frames;
            begin = mesh.sources[number / batch.frames];
            end = mesh.sources[number / batch.frames + 1];
        }
    }
};
