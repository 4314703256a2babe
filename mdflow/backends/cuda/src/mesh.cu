// The mesh sum, for a group of meshes from number `first` on. Between the kernels, they are Fourier transformed.
// A batch has a mesh for each frame or, with GROUPS, for each source and frame.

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
    const int* sources;         // their bounds in `atoms`
    int count;
    Vector<int> shape;
    real alpha;
    real charge_limit;  // what MOST_CHARGE stands for; a power of two

    __device__ int64 points() const { return int64(shape.x) * shape.y * shape.z; }
    __device__ int waves() const { return shape.x * shape.y * (shape.z / 2 + 1); }
    __device__ int row(int x, int y) const { return (x * shape.y + y) * shape.z; }

    // Where one of its atoms lies, counted in points.
    __device__ Exact place(const Batch& batch, int frame, int index) const {
        const Exact fraction = batch.boxes[frame].fractional(batch.position(frame, atoms[index]).as<double>());
        return {fraction.x * shape.x, fraction.y * shape.y, fraction.z * shape.z};
    }
};

// What a block's mesh holds: one frame's atoms from `begin` to `end`.
struct Source {
    int frame, begin, end;

    __device__ Source(const Batch& batch, const Mesh& mesh, int number) : frame(number), begin(0), end(mesh.count) {
        if constexpr (GROUPS) {
            frame = number % batch.frames;
            begin = mesh.sources[number / batch.frames];
            end = mesh.sources[number / batch.frames + 1];
        }
    }
};

// Adding to the mesh in memory costs many times as much as in shared memory, so a block spreads the atoms of one
// *patch* of EDGE^3 points there first. They are found through linked lists, which take a single kernel to make.
// Mirrored in mesh.py.
struct Patches {
    static constexpr int SIDE = EDGE + ORDER - 1, LISTS = THREADS / LANES;

    struct alignas(16) Link {
        Vec place;  // in the patch
        int next;
    };

    // An entry is 1 more than an atom's index in its source, or 0 at a list's end.
    int* heads;   // (mesh, patch, LISTS)
    Link* links;  // (mesh, atom)
    Vector<int> shape;
    int atoms;    // room for each mesh in `links`

    __device__ int* heads_of(int patch) const { return heads + (blockIdx.y * shape.x * shape.y * shape.z + patch) * LISTS; }
    __device__ Link& link(int entry) const { return links[int64(blockIdx.y) * atoms + entry - 1]; }
};

// A thread for each atom.
extern "C" __global__ void enlist(Batch batch, int first, Mesh mesh, Patches patches) {
    const auto [frame, begin, end] = Source(batch, mesh, first + blockIdx.y);
    const int entry = thread_in_frame() + 1;
    if (begin + entry > end) return;
    const Exact place = mesh.place(batch, frame, begin + entry - 1);
    const auto patch_at = [](double along, int points) { return min(int(along), points - 1) / EDGE; };
    const Vector<int> patch = {patch_at(place.x, mesh.shape.x), patch_at(place.y, mesh.shape.y), patch_at(place.z, mesh.shape.z)};
    int* heads = patches.heads_of((patch.x * patches.shape.y + patch.y) * patches.shape.z + patch.z);
    patches.link(entry) = {(place - (patch * EDGE).as<double>()).as<real>(), atomicExch(heads + entry % Patches::LISTS, entry)};
}

// An atom's threads lie along z, so that they add to different banks. This is the k-th.
__device__ inline void spread_atom(Vec place, real charge, int k, Counter* patch) {
    constexpr int SIDE = Patches::SIDE;
    const Spline x(place.x, EDGE), y(place.y, EDGE), z(place.z, EDGE);
    const real share = charge * pick(z.weights, k);
    Counter* corner = patch + (x.origin * SIDE + y.origin) * SIDE + z.origin + k;
    #pragma unroll UNROLLED
    for (int i = 0; i < ORDER; i++) {
        #pragma unroll UNROLLED
        for (int j = 0; j < ORDER; j++) {
            atomicAdd(corner + (i * SIDE + j) * SIDE, Counter(Charge(rint(share * x.weights[i] * y.weights[j]))));
        }
    }
}

// A block for each patch, and LANES threads for each of its lists. It leaves the lists empty for the next group.
extern "C" __global__ void spread(Batch batch, int first, Mesh mesh, Patches patches, Counter* counters) {
    constexpr int SIDE = Patches::SIDE, POINTS = SIDE * SIDE * SIDE;
    __shared__ Counter patch[POINTS];
    int& head = patches.heads_of(blockIdx.x)[threadIdx.x / LANES];
    int entry = head;
    if (!__syncthreads_or(entry)) return;
    head = 0;
    for (int point = threadIdx.x; point < POINTS; point += THREADS) patch[point] = 0;
    __syncthreads();

    const real* charges = mesh.charges + Source(batch, mesh, first + blockIdx.y).begin;
    const real unit = MOST_CHARGE / mesh.charge_limit;
    while (entry && threadIdx.x % LANES < ORDER) {
        const Patches::Link link = patches.link(entry);
        spread_atom(link.place, charges[entry - 1] * unit, threadIdx.x % LANES, patch);
        entry = link.next;
    }
    __syncthreads();

    const Vector<int> shape = patches.shape;
    const int number = blockIdx.x;
    const Vector<int> corner = Vector<int>{number / shape.z / shape.y, number / shape.z % shape.y, number % shape.z} * EDGE;
    counters += blockIdx.y * mesh.points();
    for (unsigned point = threadIdx.x; point < POINTS; point += THREADS) {
        if (!patch[point]) continue;
        const int x = wrapped(corner.x + point / (SIDE * SIDE), mesh.shape.x);
        const int y = wrapped(corner.y + point / SIDE % SIDE, mesh.shape.y), z = wrapped(corner.z + point % SIDE, mesh.shape.z);
        atomicAdd(counters + mesh.row(x, y) + z, patch[point]);
    }
}

// Also clears the counters for the next group. A mesh whose charge overflowed is marked in `overflowed`.
extern "C" __global__ void to_density(int first, Mesh mesh, Charge* counters, real* density, int* overflowed) {
    for (int point = thread_in_frame(); point < mesh.points(); point += gridDim.x * blockDim.x) {
        const int64 index = blockIdx.y * mesh.points() + point;
        const Charge charge = counters[index];
        if (charge > MOST_CHARGE || charge < -MOST_CHARGE) overflowed[first + blockIdx.y] = 1;
        density[index] = charge * (mesh.charge_limit / MOST_CHARGE);
        counters[index] = 0;
    }
}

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
// As in `spread`, an atom's threads lie along z. They are LANES, ORDER rounded up to a power of two,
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
        if (leads) batch.add_force(frame, atom, Reciprocal(box).combine(a * mesh.shape.x, b * mesh.shape.y, c * mesh.shape.z) * -charge);
    }
}
