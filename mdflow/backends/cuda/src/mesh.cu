// The mesh sum, for a group of meshes from number `first` on. Between the kernels, they are Fourier transformed.
// A batch has a mesh for each frame or, with GROUPS, for each source and frame.

#include "spread.cuh"

struct alignas(2 * sizeof(real)) Complex {
    real re, im;
};

// One wave of the real transform.
struct Wave {
    Vec m;        // its vector
    real weight;  // from its charge to its potential
    real decay;   // how fast the logarithm of the weight falls with m^2, doubled
    real copies;  // The real transform leaves out the mirror image of all planes but the first and an even last.

    __device__ Wave(const Mesh& mesh, const Reciprocal& cell, int index) {
        const int nx = mesh.shape.x, ny = mesh.shape.y, planes = mesh.shape.z / 2 + 1;
        const int k = index % planes, j = index / planes % ny, i = index / planes / ny;
        const real damping = PI * PI / (mesh.alpha * mesh.alpha), prefactor = cell.a.x * cell.b.y * cell.c.z / PI;
        m = cell.combine(2 * i < nx ? i : i - nx, 2 * j < ny ? j : j - ny, k);
        const real m2 = dot(m, m), inverse = index ? 1 / m2 : 0;
        const real smoothing = mesh.deconvolution[i] * mesh.deconvolution[nx + j] * mesh.deconvolution[nx + ny + k];
        weight = prefactor * smoothing * exp(-damping * m2) * inverse;
        decay = 2 * (inverse + damping);
        copies = k == 0 || 2 * k == mesh.shape.z ? 1 : 2;
    }

    // This energy, and the virial that goes with it.
    __device__ Share share(real energy) const {
        Share share = {{energy, energy, 0, 0, energy, 0, energy}};
        share.add_virial(m, m * (-energy * decay));
        return share;
    }
};

// Sums each wave's energy and virial. For the gathers, it turns the waves of the charge into those of the potential.
extern "C" __global__ void solve(Batch batch, int first, Mesh mesh, Complex* waves, const int* overflowed,
                                 double* partials) {
    const int number = first + blockIdx.y, frame = Source(batch, mesh, number).frame;
    const Reciprocal cell(batch.boxes[frame]);
    Tally<real> tally;
    for (int index = thread_in_frame(); index < mesh.waves(); index += gridDim.x * blockDim.x) {
        const Wave wave(mesh, cell, index);
        Complex& place = waves[int64(blockIdx.y) * mesh.waves() + index];
        const Complex charge = place;
        if constexpr (FORCES || PER_ATOM || GROUPS) place = {charge.re * wave.weight, charge.im * wave.weight};
        tally.add(wave.share(wave.weight * (charge.re * charge.re + charge.im * charge.im) * wave.copies / 2));
    }
    if (overflowed[number]) {
        for (real& sum : tally.sums) sum = nan("");
    }
    if constexpr (!GROUPS) tally.store(partials, frame);
}

// From the waves of the potential, those whose value at an atom gives one component of its virial.
extern "C" __global__ void strain(Batch batch, int first, Mesh mesh, const Complex* waves, int component, Complex* out) {
    const Reciprocal cell(batch.boxes[first + blockIdx.y]);
    for (int index = thread_in_frame(); index < mesh.waves(); index += gridDim.x * blockDim.x) {
        const real factor = pick(Wave(mesh, cell, index).share(1).sums, component);
        const int64 place = int64(blockIdx.y) * mesh.waves() + index;
        out[place] = {waves[place].re * factor, waves[place].im * factor};
    }
}

// Component 0 is the potential, which gives the forces and the energies. The others are `strain`'s.
// As in `spread_atom`, an atom's threads lie along z. They are LANES, ORDER rounded up to a power of two,
// so that they can sum by shuffles. A source's potential is read at its own atoms and all later ones.
extern "C" __global__ void gather(Batch batch, int first, Mesh mesh, const real* fields, int component,
                                  const int* overflowed) {
    const auto [frame, begin, end] = Source(batch, mesh, first + blockIdx.y);
    const int index = min(begin + thread_in_frame() / LANES, mesh.count - 1), k = thread_in_frame() % LANES;
    const int atom = mesh.atoms[index];
    const Box& box = batch.boxes[frame];
    const Exact place = mesh.place(batch, frame, index);
    const Spline x(place.x, mesh.shape.x), y(place.y, mesh.shape.y), z(place.z, mesh.shape.z);
    const real* line = fields + blockIdx.y * mesh.points() + z.point(min(k, ORDER - 1));
    real level = 0, slope_x = 0, slope_y = 0;
    #pragma unroll UNROLLED
    for (int i = 0; i < ORDER; i++) {
        #pragma unroll UNROLLED
        for (int j = 0; j < ORDER; j++) {
            const real value = line[mesh.row(x.point(i), y.point(j))];
            level += x.weights[i] * y.weights[j] * value;
            slope_x += x.slopes[i] * y.weights[j] * value;
            slope_y += x.weights[i] * y.slopes[j] * value;
        }
    }
    const real charge = overflowed[first + blockIdx.y] ? real(nan("")) : mesh.charges[index];
    const real weight = pick(z.weights, k);
    const bool leads = thread_in_frame() == (index - begin) * LANES;
    const real energy = PER_ATOM || GROUPS ? charge * warp_sum<LANES>(level * weight) : 0;
    if (PER_ATOM && leads) batch.shares[batch.index(frame, atom)].add(component, energy / 2);
    if constexpr (GROUPS) {
        const int* labels = batch.ledger.labels;
        batch.ledger.book(frame, labels[mesh.atoms[begin]], labels[atom], !leads ? 0 : index < end ? energy / 2 : energy);
    }
    if (FORCES && component == 0) {
        const real a = warp_sum<LANES>(slope_x * weight), b = warp_sum<LANES>(slope_y * weight);
        const real c = warp_sum<LANES>(level * pick(z.slopes, k));
        const Vec gradient = Reciprocal(box).combine(a * mesh.shape.x, b * mesh.shape.y, c * mesh.shape.z);
        if (leads) batch.add_force(frame, atom, gradient * -charge);
    }
}
