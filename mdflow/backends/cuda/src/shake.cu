// SHAKE, with the constraints in groups and colours, as `ShakeConstraints` in mdflow/model/terms.py lays them out.

#include "vector.cuh"

// Mirrored in shake.py.
struct Constraints {
    const int* pairs;          // (constraint, 2)
    const double* lengths;
    const double* mobilities;  // (constraint, 2)
    const int* starts;         // (group, colour) and one more
    const double* tolerances;  // (sweep)
    int count, colours, sweeps;
};

// A block solves one group in one frame, a colour at a time. If it fails, the group's multipliers are NaN.
extern "C" __global__ void shake(Constraints constraints, const DoubleVec* bonds, int atoms, DoubleVec* moves,
                                 double* multipliers) {
    const int* starts = constraints.starts + blockIdx.x * constraints.colours;
    bonds += int64(blockIdx.y) * constraints.count;
    multipliers += int64(blockIdx.y) * constraints.count;
    moves += int64(blockIdx.y) * atoms;

    for (int sweep = 0; sweep < constraints.sweeps; sweep++) {
        bool unconverged = false, diverged = false;
        for (int colour = 0; colour < constraints.colours; colour++) {
            for (int index = starts[colour] + threadIdx.x; index < starts[colour + 1]; index += THREADS) {
                DoubleVec &from = moves[constraints.pairs[2 * index]], &to = moves[constraints.pairs[2 * index + 1]];
                const double w_from = constraints.mobilities[2 * index], w_to = constraints.mobilities[2 * index + 1];
                const DoubleVec bond = bonds[index], current = bond + (to - from);
                const double target = constraints.lengths[index] * constraints.lengths[index],
                             residual = target - dot(current, current);
                const double step = residual / (2 * (w_from + w_to) * dot(current, bond));
                unconverged |= fabs(residual) > 2 * constraints.tolerances[sweep] * target;
                diverged |= !(dot(current, bond) > 0);
                from += bond * (-step * w_from);
                to += bond * (step * w_to);
                multipliers[index] += step;
            }
            __syncthreads();
        }
        if (__syncthreads_or(diverged)) break;
        if (!__syncthreads_or(unconverged)) return;
    }
    for (int index = starts[0] + threadIdx.x; index < starts[constraints.colours]; index += THREADS) {
        multipliers[index] = nan("");
    }
}
