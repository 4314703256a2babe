// The kernel that finds the arms of the atoms of small bodies, and the virial of the forces about the bodies' centres.

#include "batch.cuh"

// The `SmallBodies` of mdflow/model/bodies.py, and their number.
struct Bodies {
    const int *starts, *members, *parents;
    const DoubleVec* shares;
    int count;

    // Returns the vector from the body's root to the atom.
    __device__ DoubleVec offset(const Batch& batch, int frame, int atom) const {
        DoubleVec sum = {};
        for (; parents[atom] != atom; atom = parents[atom]) {
            const Vec own = batch.position(frame, atom), parent = batch.position(frame, parents[atom]);
            sum += batch.boxes[frame].nearest(own.as<double>() - parent.as<double>());
        }
        return sum;
    }
};

// Sums the symmetric part of arm times force, and stores the arms unless `arms` is null. A thread takes a few bodies.
extern "C" __global__ void body_arms(Batch batch, double* partials, Bodies bodies, const DoubleVec* forces,
                                     DoubleVec* arms) {
    const int frame = blockIdx.y;
    EnergyVirial<double> twice_virial;
    for (int body = thread_in_frame(); body < bodies.count; body += gridDim.x * blockDim.x) {
        const int first = bodies.starts[body], stop = bodies.starts[body + 1];
        DoubleVec centre = {};
        for (int member = first; member < stop; member++) {
            const int atom = bodies.members[member];
            const DoubleVec offset = bodies.offset(batch, frame, atom), share = bodies.shares[atom];
            centre += {share.x * offset.x, share.y * offset.y, share.z * offset.z};
        }
        for (int member = first; member < stop; member++) {
            const int atom = bodies.members[member];
            const DoubleVec force = forces[batch.index(frame, atom)], arm = centre - bodies.offset(batch, frame, atom);
            twice_virial.add_virial(arm, force);
            twice_virial.add_virial(force, arm);
            if (arms) arms[batch.index(frame, atom)] = arm;
        }
    }
    twice_virial.scaled(0.5).store(partials, frame);
}
