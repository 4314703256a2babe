// The kernel that spreads the charges and transforms them along z. A block collects all the charge of one band in
// shared memory, so the mesh of charges itself is never stored, and no two blocks add to one point.

#include "band.cuh"
#include "mesh_sort.cuh"

// The largest valid sum at a point: half of the range. Charge varies smoothly from point to point, so a pile that would
// wrap around has points in the upper half of the range, and is noticed.
constexpr Charge MAX_CHARGE = Charge(1) << (8 * sizeof(Charge) - 2);

__device__ inline void add_charge(unsigned* sum, unsigned charge) { atomicAdd(sum, charge); }

__device__ inline void add_charge(uint64* sum, uint64 charge) {
    unsigned* halves = reinterpret_cast<unsigned*>(sum);
    add_with_carry(halves, halves + 1, charge);
}

// Adds the charge that an atom has in a band. The band lies in the i-th of its planes, and begins at `first_row`.
__device__ inline void spread_atom(Site site, real unit, int i, int first_row, int rows, BandMemory& memory) {
    const Spline<NY> y(site.place.y);
    const Spline<NZ> z(site.place.z);
    const real plane_charge = site.charge * unit * pick(Spline<NX>(site.place.x).weights, i);
    #pragma unroll
    for (int j = 0; j < ORDER; j++) {
        const int row = y.origin - first_row + j;
        if (unsigned(row) >= unsigned(rows)) continue;
        Counter* sums = memory.sums[row] + z.origin;
        #pragma unroll
        for (int k = 0; k < ORDER; k++) {
            add_charge(sums + k, Charge(rint(plane_charge * y.weights[j] * z.weights[k])));
        }
    }
}

// Spreads all the atoms that reach a band. They come from ORDER planes, and each plane has two ranges of them: those in
// or just before the band's rows, and those that reach it round the end of the y axis. A warp takes a range at a time.
__device__ inline void spread_band(Band band, const Mesh& mesh, const SortedAtoms& sorted, BandMemory& memory) {
    const Site* sites = sorted.sites + sorted.index(blockIdx.y, 0);
    const real unit = MAX_CHARGE / mesh.charge_limit;
    #pragma unroll 1
    for (int range = threadIdx.x / WARP; range < 2 * ORDER; range += THREADS / WARP) {
        const int i = range % ORDER, first_row = band.y + range / ORDER * NY;
        if (first_row - (ORDER - 1) >= NY) break;
        const int* starts = sorted.plane_starts(wrapped(band.x - i + NX, NX));
        const int end = starts[min(first_row + band.rows, NY)];
        #pragma unroll 1
        for (int slot = starts[max(first_row - (ORDER - 1), 0)] + lane(); slot < end; slot += WARP) {
            spread_atom(sites[slot], unit, i, first_row, band.rows, memory);
        }
    }
}

// Returns the charge at a point of a row, in the integers' unit. An overflow gives NaN, which reaches all the results.
__device__ inline real charge_at(const Counter* row, int z) {
    const real charge = Charge(z < ORDER - 1 ? row[z] + row[z + NZ] : row[z]);
    return fabs(charge) <= real(MAX_CHARGE) ? charge : real(nan(""));
}

// Writes the waves along z of the sorted atoms' charge. A block takes one band.
extern "C" __global__ void spread(Mesh mesh, SortedAtoms sorted, Complex* waves, void* workspace) {
    const Band band;
    auto& memory = block_memory<BandMemory, BYTES_Z>(workspace);
    for (int point = threadIdx.x; point < Band::ROWS * memory.ROW_LENGTH; point += THREADS) {
        (&memory.sums[0][0])[point] = 0;
    }
    __syncthreads();
    spread_band(band, mesh, sorted, memory);
    __syncthreads();
    memory.transform_lines(mesh, [&](int z) {
        const int line = memory.transform.line();
        return Complex{charge_at(memory.sums[line], z), charge_at(memory.sums[line + LINES_Z], z)};
    });

    // The waves of a real row are the conjugates of their mirror images, which tells a line's two rows apart.
    Complex* out = band.waves_in(field_of(waves, blockIdx.y));
    const real half_unit = mesh.charge_limit / MAX_CHARGE / 2;
    for (unsigned index = threadIdx.x; index < LINES_Z * ROW_WAVES; index += THREADS) {
        const int line = index / ROW_WAVES, k = index % ROW_WAVES;
        const Complex wave = memory.point(line, k), image = memory.point(line, mirror_of(k)).conjugate();
        if (line < band.rows) out[index] = (wave + image) * half_unit;
        if (line + LINES_Z < band.rows) out[index + LINES_Z * ROW_WAVES] = (image - wave).times_i() * half_unit;
    }
}
