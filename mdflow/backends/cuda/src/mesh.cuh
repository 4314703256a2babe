// What the PME kernels have in common. The mesh has NX by NY by NZ points, ORDER is the order of the B-splines, and
// POWER is that of 1/r in the pair energy. A block transforms LINES_X, LINES_Y or LINES_Z lines at a time.
//
// A batch has a mesh for each frame or, with GROUPS, for each source and frame. A launch handles a *stack* of them,
// from number `first` on.

#include "batch.cuh"
#include "fourier.cuh"
#include "splines.cuh"

// A *row* is the points along z with one x and y, and a *plane* is the rows with one x. A row is real, so half of its
// waves are mirror images, and are left out.
constexpr int ROW_WAVES = NZ / 2 + 1;

// The *fields* are read at the atoms: the potential and, for per-atom virials, one for each of their components.
constexpr bool HAS_FIELDS = FORCES || PER_ATOM || GROUPS;
constexpr int FIELDS = PER_ATOM ? COMPONENTS : 1;

// Returns the first row of one field of one of the stack's meshes. `waves` is (mesh, field, x, y, ROW_WAVES), and every
// transform works in place there. The first field holds the charge until `solve` has run.
__device__ inline Complex* field_of(Complex* waves, int mesh, int field = 0) {
    return waves + int64(mesh * FIELDS + field) * (NX * NY * ROW_WAVES);
}

// `Mesh` of mdflow/model/terms.py on the device. Mirrored in mesh.py.
struct Mesh {
    const int* atoms;
    const real* charges;
    const real* deconvolution;  // the three axes end to end
    const Complex* roots;       // of unity, likewise
    const int* sources;         // where each source starts in `atoms`, and then where the last ends
    int count;
    real alpha;
    real charge_limit;          // the charge that the integer MAX_CHARGE stands for; a power of two
    real sign;                  // of the pair energy, if POWER is 6
    real max_exponent;          // MAX_DISPERSION_EXPONENT of terms.py

    // Returns the position of the atom `atoms[index]` along the cell vectors.
    __device__ Vector<Fraction> place(const Batch& batch, int frame, int index) const {
        const DoubleVec along = batch.boxes[frame].fractional(batch.position(frame, atoms[index]).as<double>());
        return {to_fraction(along.x), to_fraction(along.y), to_fraction(along.z)};
    }
};

// The charges that one mesh holds: one frame's atoms from `begin` to `end`. Without GROUPS, that is all of them.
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

// Returns a block's memory for its lines. That is shared memory, unless they are thousands of points long. Then each
// block has its place in `workspace`. BYTES is what `mesh_options` in source.py has allowed for.
template <class Memory, int BYTES>
__device__ Memory& block_memory(void* workspace) {
    static_assert(sizeof(Memory) <= BYTES);
    if constexpr (BYTES <= SHARED_BYTES) {
        __shared__ Memory memory;
        return memory;
    } else {
        return static_cast<Memory*>(workspace)[int64(blockIdx.y) * gridDim.x + blockIdx.x];
    }
}
