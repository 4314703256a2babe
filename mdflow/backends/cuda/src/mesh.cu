// The mesh sum, for a group of frames from `first` on. Between the kernels, the meshes are Fourier transformed.

#include "batch.cuh"
#include "splines.cuh"

// Charge is spread as integers, whose order does not matter. They are as wide as `real`.
template <int BYTES> struct Integers { using Signed = int; using Unsigned = unsigned; };
template <> struct Integers<8> { using Signed = int64; using Unsigned = uint64; };
using Charge = Integers<sizeof(real)>::Signed;
using Counter = Integers<sizeof(real)>::Unsigned;

// Charge varies smoothly from point to point, so a pile that would wrap around has points in the upper half of the range.
constexpr Charge MOST_CHARGE = Charge(1) << (8 * sizeof(Charge) - 2);

// Unrolling all the loops of a high order takes the compiler minutes.
constexpr int UNROLLED = ORDER <= 5 ? ORDER : 1;

struct alignas(2 * sizeof(real)) Complex {
    real re, im;
};

// Mirrored in mesh.py.
struct Mesh {
    const int* atoms;
    const real* charges;
    const real* deconvolution;  // the three axes end to end
    int count;
    Vector<int> shape;
    real alpha;
    real charge_limit;  // what MOST_CHARGE stands for; a power of two

    __device__ int64 points() const { return int64(shape.x) * shape.y * shape.z; }
    __device__ int row(int x, int y) const { return (x * shape.y + y) * shape.z; }
};

// ORDER threads for each atom, along z, so that neighbouring threads add to neighbouring addresses.
extern "C" __global__ void spread(Batch batch, int first, Mesh mesh, Counter* counters) {
    const int index = thread_in_frame() / ORDER, k = thread_in_frame() % ORDER, frame = first + blockIdx.y;
    if (index >= mesh.count) return;
    const Exact place = batch.boxes[frame].fractional(batch.position(frame, mesh.atoms[index]).as<double>());
    const Spline x(place.x, mesh.shape.x), y(place.y, mesh.shape.y), z(place.z, mesh.shape.z);
    const real share = mesh.charges[index] * (MOST_CHARGE / mesh.charge_limit) * z.weight(k);
    Counter* line = counters + blockIdx.y * mesh.points() + z.point(k);
    #pragma unroll UNROLLED
    for (int i = 0; i < ORDER; i++) {
        #pragma unroll UNROLLED
        for (int j = 0; j < ORDER; j++) {
            atomicAdd(line + mesh.row(x.point(i), y.point(j)), Counter(Charge(rint(share * x.weights[i] * y.weights[j]))));
        }
    }
}

// Also clears the counters for the next group. A frame whose charge overflowed is marked in `overflowed`.
extern "C" __global__ void to_density(int first, Mesh mesh, Charge* counters, real* density, int* overflowed) {
    for (int point = thread_in_frame(); point < mesh.points(); point += gridDim.x * blockDim.x) {
        const int64 index = blockIdx.y * mesh.points() + point;
        const Charge charge = counters[index];
        if (charge > MOST_CHARGE || charge < -MOST_CHARGE) overflowed[first + blockIdx.y] = 1;
        density[index] = charge * (mesh.charge_limit / MOST_CHARGE);
        counters[index] = 0;
    }
}

// Sums each wave's energy and virial. For forces, it turns the waves of the charge into those of the potential.
extern "C" __global__ void solve(Batch batch, int first, Mesh mesh, Complex* waves, const int* overflowed,
                                 double* partials) {
    const int frame = first + blockIdx.y, nx = mesh.shape.x, ny = mesh.shape.y, nz = mesh.shape.z;
    const int planes = nz / 2 + 1, count = nx * ny * planes;
    const Reciprocal cell(batch.boxes[frame]);
    const real damping = PI * PI / (mesh.alpha * mesh.alpha), prefactor = cell.a.x * cell.b.y * cell.c.z / PI;
    Tally<real> tally;
    for (int index = thread_in_frame(); index < count; index += gridDim.x * blockDim.x) {
        const int k = index % planes, j = index / planes % ny, i = index / planes / ny;
        const Vec m = cell.combine(2 * i < nx ? i : i - nx, 2 * j < ny ? j : j - ny, k);
        const real m2 = dot(m, m), inverse = index ? 1 / m2 : 0;
        const real smoothing = mesh.deconvolution[i] * mesh.deconvolution[nx + j] * mesh.deconvolution[nx + ny + k];
        const real weight = prefactor * smoothing * exp(-damping * m2) * inverse;
        Complex& place = waves[int64(blockIdx.y) * count + index];
        const Complex wave = place;
        if constexpr (FORCES) place = {wave.re * weight, wave.im * weight};
        // The real transform leaves out the mirror image of all planes but the first and an even last.
        const real energy = weight * (wave.re * wave.re + wave.im * wave.im) * (k == 0 || 2 * k == nz ? real(0.5) : 1);
        tally.add_energy(energy);
        tally.add_virial(m, m * (-2 * energy * (inverse + damping)));
    }
    if (overflowed[frame]) {
        for (real& sum : tally.sums) sum = nan("");
    }
    if constexpr (VIRIAL) {
        tally.sums[1] += tally.sums[0];
        tally.sums[4] += tally.sums[0];
        tally.sums[6] += tally.sums[0];
    }
    tally.store(partials, frame);
}

extern "C" __global__ void gather(Batch batch, int first, Mesh mesh, const real* potentials, const int* overflowed) {
    const int index = thread_in_frame(), frame = first + blockIdx.y;
    if (index >= mesh.count) return;
    const Box& box = batch.boxes[frame];
    const Exact place = box.fractional(batch.position(frame, mesh.atoms[index]).as<double>());
    const Spline x(place.x, mesh.shape.x), y(place.y, mesh.shape.y), z(place.z, mesh.shape.z);
    const real* potential = potentials + blockIdx.y * mesh.points();
    Vec slope = {};
    #pragma unroll UNROLLED
    for (int i = 0; i < ORDER; i++) {
        #pragma unroll UNROLLED
        for (int j = 0; j < ORDER; j++) {
            const real* line = potential + mesh.row(x.point(i), y.point(j));
            real value = 0, rise = 0;
            #pragma unroll
            for (int k = 0; k < ORDER; k++) {
                value += line[z.point(k)] * z.weights[k];
                rise += line[z.point(k)] * z.slopes[k];
            }
            slope += {x.slopes[i] * y.weights[j] * value, x.weights[i] * y.slopes[j] * value, x.weights[i] * y.weights[j] * rise};
        }
    }
    const Vec field = Reciprocal(box).combine(slope.x * mesh.shape.x, slope.y * mesh.shape.y, slope.z * mesh.shape.z);
    batch.add_force(frame, mesh.atoms[index], field * (overflowed[frame] ? real(nan("")) : -mesh.charges[index]));
}
