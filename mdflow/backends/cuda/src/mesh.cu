// The kernels of PME's reciprocal sum, which run in this order:
//
//   count_rows, start_rows, fill_rows    sort the atoms (mesh_sort.cuh)
//   spread                               spreads their charge, and transforms it along z (spread.cuh)
//   transform_y
//   solve                                transforms along x and sums the energy, then transforms the fields along x
//   transform_y, transform_z, gather     finish the fields and read them, if any are needed (gather.cuh)
//
// The way back uses forward transforms too. A real field is the forward transform of the conjugates of its waves.

#include "spread.cuh"
#include "gather.cuh"

// Transforms every `step`-th field along y. A block takes LINES_Y lines. The fields are taken from last to first,
// because the cache still holds the last ones, and the next kernel begins with the first.
extern "C" __global__ void transform_y(Mesh mesh, Complex* waves, int step, void* workspace) {
    auto& transform = block_memory<Transform<NY, LINES_Y>, BYTES_Y>(workspace);
    const unsigned line = blockIdx.x * LINES_Y + transform.line();
    const bool is_line = line < NX * ROW_WAVES;
    Complex* field = field_of(waves, 0, (gridDim.y - 1 - blockIdx.y) * step);
    Complex* points = field + (line / ROW_WAVES * (NY * ROW_WAVES) + line % ROW_WAVES);
    transform.run(
        mesh.roots + NX, [&](int y) { return is_line ? points[y * ROW_WAVES] : Complex{}; },
        [&](int j, Complex value) {
            if (is_line) points[j * ROW_WAVES] = value;
        });
}

// One wave vector of the real-to-complex transform, and its factors.
struct Wave {
    Vec m;        // the wave vector, in cycles per nm
    real weight;  // the factor from its charge to its potential
    real decay;   // how fast the logarithm of the weight falls with m^2, doubled
    real copies;  // The real transform leaves out the mirror image of all planes but the first and an even last.

    __device__ Wave(const Mesh& mesh, const Reciprocal& cell, int i, int j, int k) {
        const real damping = PI * PI / (mesh.alpha * mesh.alpha), prefactor = cell.a.x * cell.b.y * cell.c.z / PI;
        m = cell.combine(2 * i < NX ? i : i - NX, 2 * j < NY ? j : j - NY, k);
        const real m2 = dot(m, m), inverse = i || j || k ? 1 / m2 : 0;
        const real smoothing = mesh.deconvolution[i] * mesh.deconvolution[NX + j] * mesh.deconvolution[NX + NY + k];
        if constexpr (POWER == 1) {
            weight = prefactor * smoothing * exp(-damping * m2) * inverse;
            decay = 2 * (inverse + damping);
        } else {
            const real exponent = fmin(damping * m2, mesh.max_exponent), root = sqrt(exponent);
            const real rest = 1 - sqrt(PI) * root * erfcx(root), shape = 1 - 2 * exponent * rest;
            const real peak = mesh.sign * prefactor * (PI * PI * sqrt(PI) / 3) * mesh.alpha * mesh.alpha * mesh.alpha;
            weight = exponent < mesh.max_exponent ? peak * smoothing * exp(-exponent) * shape : 0;
            decay = 6 * damping * rest / shape;
        }
        copies = k == 0 || 2 * k == NZ ? 1 : 2;
    }

    // Returns the wave's energy together with the virial that follows from it.
    __device__ Contribution with_virial(real energy) const {
        Contribution result = {{energy, energy, 0, 0, energy, 0, energy}};
        result.add_virial(m, m * (-energy * decay));
        return result;
    }

    // Returns the factor from the wave of the potential to that of a field. At an atom, the field gives one component
    // of its energy and virial.
    __device__ real response(int component) const { return pick(with_virial(1).sums, component); }
};

struct SolveMemory {
    Transform<NX, LINES_X> transform;
    Complex potential[HAS_FIELDS ? NX : 1][LINES_X];  // the conjugates of its waves
};

// Transforms the charge along x, and sums each wave's energy and virial. Then it transforms each field along x. A block
// takes LINES_X lines.
extern "C" __global__ void solve(Batch batch, int first, Mesh mesh, Complex* waves, double* partials, void* workspace) {
    constexpr int PLANE = NY * ROW_WAVES;
    auto& memory = block_memory<SolveMemory, BYTES_X>(workspace);
    const int own = memory.transform.line(), frame = Source(batch, mesh, first + blockIdx.y).frame;
    const bool is_line = blockIdx.x * LINES_X + own < PLANE;
    const unsigned line = is_line ? blockIdx.x * LINES_X + own : 0, j = line / ROW_WAVES, k = line % ROW_WAVES;
    const Reciprocal cell(batch.boxes[frame]);

    const Complex* charges = field_of(waves, blockIdx.y) + line;
    Contribution thread_sum;
    memory.transform.run(
        mesh.roots, [&](int x) { return is_line ? charges[x * PLANE] : Complex{}; },
        [&](int i, Complex charge) {
            const Wave wave(mesh, cell, i, j, k);
            const real power = charge.re * charge.re + charge.im * charge.im;
            thread_sum.add(wave.with_virial(wave.weight * power * (wave.copies / 2)));
            if constexpr (HAS_FIELDS) memory.potential[i][own] = charge.conjugate() * wave.weight;
        });
    if constexpr (!GROUPS) thread_sum.store(partials, frame);

    #pragma unroll 1
    for (int component = 0; HAS_FIELDS && component < FIELDS; component++) {
        Complex* field = field_of(waves, blockIdx.y, component) + line;
        memory.transform.run(
            mesh.roots,
            [&](int i) {
                const Complex potential = memory.potential[i][own];
                return FIELDS == 1 ? potential : potential * Wave(mesh, cell, i, j, k).response(component);
            },
            [&](int x, Complex value) {
                if (is_line) field[x * PLANE] = value;
            });
    }
}
