// SETTLE (Miyamoto and Kollman, J. Comput. Chem. 13, 952, 1992), in double precision.
// mdflow/backends/cpu/settle.py explains the method.

#include "batch.cuh"

// The squared sine below which a water's old atoms span no plane.
constexpr double FLAT = 1e-8;

// Blocks for each multiprocessor. This is the fastest of 3 to 8 on an H100.
constexpr int RESIDENT_BLOCKS = 5;

// The rigid waters' atoms, and `SettleWaters.shape`. Mirrored in settle.py.
struct Waters {
    const int* atoms;          // (water, 3)
    int count;
    double hydrogen_mass;
    double hydrogen_fraction;  // of the water's mass
    // Distances from the centre of mass: of the oxygen along the axis, and of a hydrogen against it and across it.
    double above, below, aside;
};

__device__ inline DoubleVec unit(DoubleVec v) { return v * rsqrt(dot(v, v)); }

struct Axes {
    DoubleVec x, y, z;

    __device__ DoubleVec project(DoubleVec v) const { return {dot(x, v), dot(y, v), dot(z, v)}; }
};

// Computes the three atoms' corrections from the old and the new O-H vectors. They are NaN if there is no solution.
__device__ void solve_water(const Waters& shape, const DoubleVec (&before)[2], const DoubleVec (&after)[2],
                            DoubleVec (&moves)[3]) {
    const DoubleVec oxygen = (after[0] + after[1]) * -shape.hydrogen_fraction, normal = cross(before[0], before[1]);
    const bool flat = !(dot(normal, normal) > FLAT * dot(before[0], before[0]) * dot(before[1], before[1]));
    const double height = shape.above + shape.below, bond2 = height * height + shape.aside * shape.aside;
    bool distorted = false;
    #pragma unroll
    for (int k = 0; k < 2; k++) {
        const double old2 = dot(before[k], before[k]);
        distorted |= !(bond2 / 4 < old2 && old2 < 4 * bond2 && dot(after[k], after[k]) < 16 * bond2);
    }
    const DoubleVec z = unit(normal) * (flat || distorted ? nan("") : 1.0), x = unit(cross(oxygen, z));
    const Axes axes{x, cross(z, x), z};
    const DoubleVec b0 = axes.project(before[0]), c0 = axes.project(before[1]);
    const DoubleVec a1 = axes.project(oxygen), b1 = axes.project(after[0]) + a1, c1 = axes.project(after[1]) + a1;

    const double sin_phi = a1.z * (1 / shape.above), secant = rsqrt(1 - sin_phi * sin_phi);
    const double cos_phi = (1 - sin_phi * sin_phi) * secant, lift = (b1.z - c1.z) * secant / 2;
    const double across = -sqrt(shape.aside * shape.aside - lift * lift);
    const double b_y = -shape.below * cos_phi - lift * sin_phi, c_y = -shape.below * cos_phi + lift * sin_phi;

    const double alpha = across * (b0.x - c0.x) + b0.y * b_y + c0.y * c_y;
    const double beta = across * (c0.y - b0.y) + b0.x * b_y + c0.x * c_y;
    const double gamma = b0.x * b1.y - b1.x * b0.y + c0.x * c1.y - c1.x * c0.y;
    const double square = alpha * alpha + beta * beta, root = sqrt(square - gamma * gamma), inverse = 1 / square;
    const double sine = (alpha * gamma - beta * root) * inverse, cosine = (beta * gamma + alpha * root) * inverse;

    const auto move = [&](double u, double v, DoubleVec from) {
        return axes.x * (u * cosine - v * sine - from.x) + axes.y * (u * sine + v * cosine - from.y);
    };
    moves[0] = move(0, shape.above * cos_phi, a1);
    moves[1] = move(across, b_y, b1);
    moves[2] = move(-across, c_y, c1);
}

__device__ inline void read_bonds(const Vec* frame, const int* atoms, const Box& box, DoubleVec (&bonds)[2]) {
    const DoubleVec oxygen = frame[atoms[0]].as<double>();
    #pragma unroll
    for (int k = 0; k < 2; k++) bonds[k] = box.nearest(frame[atoms[k + 1]].as<double>() - oxygen);
}

// Writes `given + factor * moves` for a warp's `count` waters. A water's atoms are nearly always consecutive, so that
// neighbouring lanes touch neighbouring addresses. All are read before any is written, so that the reads overlap.
__device__ inline void add_moves(const real* input, const int* atoms, int count, const real* moves, real factor,
                                 real* out) {
    unsigned places[9];
    real values[9];
    #pragma unroll
    for (int round = 0; round < 9; round++) {
        const unsigned number = min(round * WARP + lane(), 9 * count - 1);
        places[round] = 3u * atoms[number / 3] + number % 3;
        values[round] = input[places[round]] + moves[number] * factor;
    }
    #pragma unroll
    for (int round = 0; round < 9; round++) {
        if (round * WARP + lane() < 9 * count) out[places[round]] = values[round];
    }
}

// Constrains the new `positions` into `settled`, and the `velocities`, which may be null, into `corrected`.
// The batch holds the old positions, and `rate` is 1 / dt. Only the waters' atoms are written.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
settle(Batch batch, double* partials, Waters waters, double rate, const real* positions, const real* velocities,
       real* settled, real* corrected) {
    __shared__ Vec block_moves[THREADS][3];
    Vec (*warp_moves)[3] = block_moves + threadIdx.x - lane();
    const int frame = blockIdx.y;
    const int64 start = batch.index(frame, 0);
    EnergyVirial<double> thread_sum;
    for (int first = thread_in_frame() - lane(); first < waters.count; first += gridDim.x * blockDim.x) {
        const int* atoms = waters.atoms + 3 * int64(first);
        const int count = min(WARP, waters.count - first);
        if (lane() < count) {
            DoubleVec before[2], after[2], moves[3];
            read_bonds(batch.positions + start, atoms + 3 * lane(), batch.boxes[frame], before);
            read_bonds(reinterpret_cast<const Vec*>(positions) + start, atoms + 3 * lane(), batch.boxes[frame], after);
            solve_water(waters, before, after, moves);
            #pragma unroll
            for (int k = 0; k < 2; k++) {
                thread_sum.add_virial(before[k], moves[k + 1] * (waters.hydrogen_mass * rate * rate));
            }
            #pragma unroll
            for (int k = 0; k < 3; k++) warp_moves[lane()][k] = moves[k].as<real>();
        }
        __syncwarp();
        const real* moves = reinterpret_cast<const real*>(warp_moves);
        add_moves(positions + 3 * start, atoms, count, moves, 1, settled + 3 * start);
        if (velocities) add_moves(velocities + 3 * start, atoms, count, moves, rate, corrected + 3 * start);
        __syncwarp();
    }
    thread_sum.store(partials, frame);
}
