// Kernels that finish the fields and read them at the atoms. `blockIdx.y` counts the fields of all the stack's meshes.

#include "band.cuh"
#include "mesh_sort.cuh"

// The reals from one row of a finished field to the next.
constexpr int ROW_STRIDE = 2 * ROW_WAVES;

// Transforms a field along z, which makes it real. A block takes one band.
extern "C" __global__ void transform_z(Mesh mesh, Complex* waves, void* workspace) {
    if constexpr (HAS_FIELDS) {
        const Band band;
        auto& memory = block_memory<BandMemory, BYTES_Z>(workspace);
        Complex* rows = band.waves_in(field_of(waves, 0, blockIdx.y));
        #pragma unroll 4
        for (unsigned index = threadIdx.x; index < LINES_Z * ROW_WAVES; index += THREADS) {
            const int line = index / ROW_WAVES, k = index % ROW_WAVES;
            Complex first = line < band.rows ? rows[index] : Complex{};
            Complex second = line + LINES_Z < band.rows ? rows[index + LINES_Z * ROW_WAVES] : Complex{};
            if (k == mirror_of(k)) first.im = second.im = 0;
            memory.set_point(line, k, first + second.times_i());
            memory.set_point(line, mirror_of(k), first.conjugate() + second.conjugate().times_i());
        }
        __syncthreads();
        memory.transform_lines(mesh, [&](int k) { return memory.point(memory.transform.line(), k); });
        for (unsigned point = threadIdx.x; point < band.rows * NZ; point += THREADS) {
            reinterpret_cast<real*>(rows)[point / NZ * ROW_STRIDE + point % NZ] = memory.values[point / NZ][point % NZ];
        }
    }
}

// A field at an atom, and its slopes along the mesh's axes, for each mesh spacing.
struct Reading {
    real value;
    Vec slope;
};

// Unrolling all the loops of a high order takes the compiler minutes.
constexpr int UNROLLED = ORDER <= 5 ? ORDER : 1;

// Interpolates a field at an atom. The atom's threads lie along z, so that they read neighbouring points. There are
// LANES of them, which is ORDER rounded up to a power of two, so that they can sum by shuffles. Whole warps call this.
__device__ inline Reading interpolate(const real* field, Vector<Fraction> place) {
    const Spline<NX> x(place.x);
    const Spline<NY> y(place.y);
    const Spline<NZ> z(place.z);
    const int k = threadIdx.x % LANES, height = z.point(min(k, ORDER - 1));
    real value = 0, slope_x = 0, slope_y = 0;
    #pragma unroll UNROLLED
    for (int i = 0; i < ORDER; i++) {
        const real* plane = field + (x.point(i) * (NY * ROW_STRIDE) + height);
        real in_plane = 0, slope_in_plane = 0;
        #pragma unroll
        for (int j = 0; j < ORDER; j++) {
            const real at_point = plane[y.point(j) * ROW_STRIDE];
            in_plane += y.weights[j] * at_point;
            slope_in_plane += y.slopes[j] * at_point;
        }
        value += x.weights[i] * in_plane;
        slope_x += x.slopes[i] * in_plane;
        slope_y += x.weights[i] * slope_in_plane;
    }
    const real weight = pick(z.weights, k);
    const Vec slope = {slope_x * weight, slope_y * weight, value * pick(z.slopes, k)};
    return {warp_sum<LANES>(value * weight),
            {warp_sum<LANES>(slope.x), warp_sum<LANES>(slope.y), warp_sum<LANES>(slope.z)}};
}

// Reads a field at the atoms. Field 0 is the potential, which gives the forces and the per-atom energies. A block takes
// GATHER_ROUNDS rounds of atoms in their sorted order, so that it finds most points in the cache. With GROUPS, a
// source's potential is read at its own atoms and all later ones, which are not sorted.
extern "C" __global__ void gather(Batch batch, int first, Mesh mesh, SortedAtoms sorted, Complex* waves) {
    if constexpr (HAS_FIELDS) {
        constexpr int ATOMS_PER_ROUND = THREADS / LANES;
        const int in_stack = blockIdx.y / FIELDS, component = blockIdx.y % FIELDS, k = threadIdx.x % LANES;
        const auto [frame, begin, end] = Source(batch, mesh, first + in_stack);
        const real* field = reinterpret_cast<real*>(field_of(waves, in_stack, component));
        const Reciprocal cell(batch.boxes[frame]);
        #pragma unroll 1
        for (int round = 0; round < GATHER_ROUNDS; round++) {
            const int number = begin + (blockIdx.x * GATHER_ROUNDS + round) * ATOMS_PER_ROUND + threadIdx.x / LANES;
            const int slot = min(number, mesh.count - 1);
            const bool is_atom = number < mesh.count;
            if (!__any_sync(ALL_LANES, is_atom)) return;
            const int index = GROUPS ? slot : sorted.indices[sorted.index(in_stack, slot)], atom = mesh.atoms[index];
            const Site site = GROUPS ? Site{mesh.place(batch, frame, index), mesh.charges[index]}
                                     : sorted.sites[sorted.index(in_stack, slot)];
            real energy;
            if (FORCES && component == 0) {
                const auto [potential, slope] = interpolate(field, site.place);
                const Vec force = cell.combine(slope.x * NX, slope.y * NY, slope.z * NZ) * -site.charge;
                const real along_k = k == 0 ? force.x : k == 1 ? force.y : force.z;
                if (is_atom && k < 3) batch.forces[batch.index(frame, atom)].add(k, along_k);
                energy = site.charge * potential;
            } else {
                energy = site.charge * interpolate(field, site.place).value;
            }
            if (PER_ATOM && is_atom && k == 0) batch.shares[batch.index(frame, atom)].add(component, energy / 2);
            if constexpr (GROUPS) {
                const int* labels = batch.group_matrix.labels;
                const real counted = !is_atom || k ? 0 : index < end ? energy / 2 : energy;
                batch.group_matrix.accumulate(frame, labels[mesh.atoms[begin]], labels[atom], counted);
            }
        }
    }
}
