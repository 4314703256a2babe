// Kernels that finish the fields and read them at the atoms.

#include "band.cuh"
#include "mesh_sort.cuh"

// The reals from one row of a finished field to the next, and from one field to the next.
constexpr int ROW_STRIDE = 2 * ROW_WAVES;
constexpr int64 FIELD_STRIDE = NX * NY * ROW_STRIDE;

// Transforms a field along z, which makes it real. A block takes one band, and `blockIdx.y` counts the fields.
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
    const int k = threadIdx.x % LANES;
    const unsigned height = z.point(min(k, ORDER - 1));
    real value = 0, slope_x = 0, slope_y = 0;
    #pragma unroll UNROLLED
    for (int i = 0; i < ORDER; i++) {
        const unsigned plane = x.point(i) * (NY * ROW_STRIDE) + height;
        real in_plane = 0, slope_in_plane = 0;
        #pragma unroll
        for (int j = 0; j < ORDER; j++) {
            const real at_point = field[plane + y.point(j) * ROW_STRIDE];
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

// Adds values that all of an atom's threads hold. They add neighbouring ones, which the memory serves together.
template <int COUNT>
__device__ void add_by_lanes(FixedSums<COUNT>& sums, const real (&values)[COUNT]) {
    #pragma unroll
    for (int first = 0; first < COUNT; first += LANES) {
        const int component = first + threadIdx.x % LANES;
        if (component < COUNT) sums.add(component, pick(values, component));
    }
}

// Reads the fields at the atoms. The first is the potential, which gives the forces and the per-atom energies. A block
// takes a few rounds of atoms in their sorted order, so that it finds most points in the cache. With GROUPS, a source's
// potential is read at its own atoms and all later ones, which are not sorted.
extern "C" __global__ void gather(Batch batch, int first, Mesh mesh, SortedAtoms sorted, Complex* waves, int rounds) {
    if constexpr (HAS_FIELDS) {
        const auto [frame, begin, end] = Source(batch, mesh, first + blockIdx.y);
        const real* fields = reinterpret_cast<real*>(field_of(waves, blockIdx.y));
        const Reciprocal cell(batch.boxes[frame]);
        #pragma unroll 1
        for (int round = 0; round < rounds; round++) {
            const int number = begin + (blockIdx.x * rounds + round) * (THREADS / LANES) + threadIdx.x / LANES;
            const bool is_atom = number < mesh.count;
            if (!__any_sync(ALL_LANES, is_atom)) return;
            const int index = min(number, mesh.count - 1);
            const int atom = GROUPS ? mesh.atoms[index] : sorted.atoms[sorted.index(blockIdx.y, index)];
            const Site site = GROUPS ? Site{mesh.place(batch, frame, index), mesh.charges[index]}
                                     : sorted.sites[sorted.index(blockIdx.y, index)];
            const auto [potential, slope] = interpolate(fields, site.place);
            if constexpr (FORCES) {
                const Vec force = cell.combine(slope.x * NX, slope.y * NY, slope.z * NZ) * -site.charge;
                const real components[] = {force.x, force.y, force.z};
                if (is_atom) add_by_lanes(batch.forces[batch.index(frame, atom)], components);
            }
            if constexpr (PER_ATOM) {
                real shares[COMPONENTS] = {site.charge * potential / 2};
                #pragma unroll
                for (int field = 1; field < FIELDS; field++) {
                    shares[field] = site.charge * interpolate(fields + field * FIELD_STRIDE, site.place).value / 2;
                }
                if (is_atom) add_by_lanes(batch.shares[batch.index(frame, atom)], shares);
            }
            if constexpr (GROUPS) {
                const int* labels = batch.group_matrix.labels;
                const bool counts = is_atom && threadIdx.x % LANES == 0;
                const real energy = counts ? site.charge * potential / (index < end ? 2 : 1) : 0;
                batch.group_matrix.accumulate(frame, labels[mesh.atoms[begin]], labels[atom], energy);
            }
        }
    }
}
