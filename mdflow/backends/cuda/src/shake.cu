// SHAKE, a colour at a time, as `Network` in mdflow/model/work.py lays it out. A block solves one group in one frame.

#include "vector.cuh"

// Mirrored in constraints.py.
struct Network {
    const int* pairs;          // (constraint, 2)
    const double* lengths;
    const double* mobilities;  // (constraint, 2)
    const int* starts;         // (group, colour) and one more
    const double* tolerances;  // (sweep)
    int count, colours, sweeps;
};

extern "C" __global__ void shake(Network network, const Exact* bonds, int atoms, Exact* moves, double* multipliers) {
    const int* starts = network.starts + blockIdx.x * network.colours;
    bonds += int64(blockIdx.y) * network.count;
    multipliers += int64(blockIdx.y) * network.count;
    moves += int64(blockIdx.y) * atoms;

    for (int sweep = 0; sweep < network.sweeps; sweep++) {
        bool unmet = false, lost = false;
        for (int colour = 0; colour < network.colours; colour++) {
            for (int index = starts[colour] + threadIdx.x; index < starts[colour + 1]; index += THREADS) {
                Exact &from = moves[network.pairs[2 * index]], &to = moves[network.pairs[2 * index + 1]];
                const double w_from = network.mobilities[2 * index], w_to = network.mobilities[2 * index + 1];
                const Exact bond = bonds[index], now = bond + (to - from);
                const double target = network.lengths[index] * network.lengths[index], miss = target - dot(now, now);
                const double step = miss / (2 * (w_from + w_to) * dot(now, bond));
                unmet |= fabs(miss) > 2 * network.tolerances[sweep] * target;
                lost |= !(dot(now, bond) > 0);
                from += bond * (-step * w_from);
                to += bond * (step * w_to);
                multipliers[index] += step;
            }
            __syncthreads();
        }
        if (__syncthreads_or(lost)) break;
        if (!__syncthreads_or(unmet)) return;
    }
    for (int index = starts[0] + threadIdx.x; index < starts[network.colours]; index += THREADS) multipliers[index] = nan("");
}
