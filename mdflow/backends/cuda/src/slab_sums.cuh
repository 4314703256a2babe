// Sums of symmetric tensors by slab, for the lines of mdflow/model/lines.py.
//
// A slab has an *own* sum, and a *step* that counts for it and for every later slab. So a line costs the same however
// many slabs it crosses. The sums are integers, whose order does not matter.

#include "vector.cuh"

// The components of a symmetric tensor: xx, xy, xz, yy, yz and zz.
inline constexpr int UPPER = 6;

// Returns the row and the column of a component, in the upper triangle.
__device__ inline int2 entry_of(int component) {
    const int i = component < 3 ? 0 : component < 5 ? 1 : 2;
    return {i, component - i * (5 - i) / 2};
}

// In the kernels that add straight to the slabs, a thread takes one component of one row, so that neighbouring threads
// add to neighbouring words.
__device__ inline int own_row() { return thread_in_frame() / UPPER; }
__device__ inline int own_component() { return thread_in_frame() % UPPER; }

// Returns one component of the symmetric part of an outer product.
__device__ inline double symmetric_product(DoubleVec u, DoubleVec v, int component) {
    const auto along = [](DoubleVec w, int axis) { return axis == 0 ? w.x : axis == 1 ? w.y : w.z; };
    const auto [i, j] = entry_of(component);
    return (along(u, i) * along(v, j) + along(u, j) * along(v, i)) / 2;
}

// Mirrored in `SlabSums` of lines.py.
struct SlabSums {
    enum Kind { OWN, STEP };

    // A number is split into whole UNITs, which most numbers do not have, and a rest that is counted in 1 / SCALE.
    static constexpr double UNIT = 1 << 14, SCALE = 1ll << 32, LIMIT = 1ll << 56;
    // The longest line, in slabs. A longer one comes from a position that is not finite.
    static constexpr double MAX_RISE = 1 << 30;

    const double* coordinates;   // (frame, atom)
    const DoubleVec* gradients;  // (frame)
    // Each is (frame, copy, slab, kind, component). Blocks take the copies in turn, so that they seldom wait.
    uint64 *units, *rests;
    int* failed;  // (frame): whether the sums read NaN
    int atoms, slabs, copies;

    __device__ double coordinate(int atom) const { return coordinates[int64(blockIdx.y) * atoms + atom]; }

    // Returns the slabs' unit normal in working precision.
    __device__ Vec normal() const {
        const DoubleVec gradient = gradients[blockIdx.y];
        return (gradient * (1 / sqrt(dot(gradient, gradient)))).as<real>();
    }

    // Returns the slab that holds a coordinate. NaN is in the first.
    __device__ int slab_of(double coordinate) const { return min(int(fmax(coordinate, 0.0)), slabs - 1); }

    __device__ int64 index(int copy, int slab, Kind kind, int component) const {
        return (((int64(blockIdx.y) * copies + copy) * slabs + slab) * 2 + kind) * UPPER + component;
    }

    __device__ void add(int slab, Kind kind, int component, double value) const {
        if (value == 0) return;
        if (!(fabs(value) < LIMIT)) failed[blockIdx.y] = 1;
        const int64 place = index(blockIdx.x % copies, slab, kind, component);
        const double whole = rint(value * (1 / UNIT));
        if (whole != 0) atomicAdd(units + place, uint64(llrint(whole)));
        atomicAdd(rests + place, uint64(llrint((value - whole * UNIT) * SCALE)));
    }

    // Adds one component of a line's tensor. The line runs from the coordinate `start` to `start + rise`.
    __device__ void add_line(double start, double rise, int component, double value) const {
        add_line(start, rise, component, value, [&](int slab, int, double part) { add(slab, OWN, component, part); });
    }

    // Does the same, but leaves what goes to the slabs' own sums to the function `add_own(slab, component, part)`.
    template <class AddOwn>
    __device__ void add_line(double start, double rise, int component, double value, AddOwn add_own) const {
        const double length = fabs(rise), low = start + fmin(rise, 0.0);
        if (!(length + fabs(low) < MAX_RISE)) return add(0, OWN, component, nan(""));
        const int first = floor(low), last = floor(low + length);
        if (first == last) return add_own(wrapped(first), component, value);
        const double density = value / length, head = first + 1 - low;
        add_own(wrapped(first), component, density * head);
        add_own(wrapped(last), component, density * (length - head - (last - first - 1)));
        if (last == first + 1) return;
        const int from = wrapped(first + 1), to = wrapped(last);
        add(from, STEP, component, density);
        add(to, STEP, component, -density);
        add(0, STEP, component, density * ((last - to - (first + 1 - from)) / slabs));  // Once for each turn.
    }

    // Returns the total of all the copies.
    __device__ double total(int slab, Kind kind, int component) const {
        int64 whole = 0, ones = 0, fraction = 0;
        for (int copy = 0; copy < copies; copy++) {
            const int64 place = index(copy, slab, kind, component), rest = rests[place];
            whole += units[place];
            ones += rest >> 32;
            fraction += rest & 0xffffffff;
        }
        return failed[blockIdx.y] ? nan("") : whole * UNIT + ones + fraction / SCALE;
    }

private:
    __device__ int wrapped(int slab) const {
        return unsigned(slab) < unsigned(slabs) ? slab : (slab % slabs + slabs) % slabs;
    }
};
