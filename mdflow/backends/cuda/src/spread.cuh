// Kernels that spread the charges over the meshes. Adding in global memory costs many times as much as in shared
// memory, so a block first spreads the atoms of one *cube* of EDGE^3 mesh points there. It finds them through linked
// lists, which take a single kernel to make. On an H100, all that takes a third of the time of adding straight to the
// mesh.

#include "mesh.cuh"

// Charge is spread as integers, whose order does not matter. They are as wide as `real`.
template <int BYTES> struct Integers { using Signed = int; using Unsigned = unsigned; };
template <> struct Integers<8> { using Signed = int64; using Unsigned = uint64; };
using Charge = Integers<sizeof(real)>::Signed;
using Counter = Integers<sizeof(real)>::Unsigned;

// The largest valid sum at a point: half of the range. Charge varies smoothly from point to point, so a pile that would
// wrap around has points in the upper half of the range, and is noticed.
constexpr Charge MAX_CHARGE = Charge(1) << (8 * sizeof(Charge) - 2);

// The points that a cube's atoms reach: along each axis, and in all.
constexpr int SIDE = EDGE + ORDER - 1, CUBE_POINTS = SIDE * SIDE * SIDE;
// Linked lists for each cube. LANES threads walk each list.
constexpr int LISTS = THREADS / LANES;

// The linked lists of each cube's atoms. An entry is 1 more than an atom's index in its source, or 0 at a list's end.
// Mirrored in mesh.py.
struct Cubes {
    struct alignas(16) Link {
        Vec place;  // in the cube
        int next;
    };

    int* heads;   // (mesh, cube, LISTS)
    Link* links;  // (mesh, atom)
    Vector<int> shape;
    int atoms;    // room for each mesh in `links`

    __device__ int number(Vector<int> cube) const { return (cube.x * shape.y + cube.y) * shape.z + cube.z; }
    __device__ Vector<int> cube(int n) const { return {n / shape.z / shape.y, n / shape.z % shape.y, n % shape.z}; }

    __device__ int& head(int number, int list) const {
        return heads[(blockIdx.y * shape.x * shape.y * shape.z + number) * LISTS + list];
    }

    __device__ Link& link(int entry) const { return links[int64(blockIdx.y) * atoms + entry - 1]; }
};

// Inserts each atom into one of its cube's lists. A thread takes one atom.
extern "C" __global__ void link_atoms(Batch batch, int first, Mesh mesh, Cubes cubes) {
    const auto [frame, begin, end] = Source(batch, mesh, first + blockIdx.y);
    const int entry = thread_in_frame() + 1;
    if (begin + entry > end) return;
    const DoubleVec place = mesh.place(batch, frame, begin + entry - 1);
    const auto bin = [](double along, int points) { return min(int(along), points - 1) / EDGE; };
    const Vector<int> cube = {bin(place.x, mesh.shape.x), bin(place.y, mesh.shape.y), bin(place.z, mesh.shape.z)};
    const int next = atomicExch(&cubes.head(cubes.number(cube), entry % LISTS), entry);
    cubes.link(entry) = {(place - (cube * EDGE).as<double>()).as<real>(), next};
}

// Spreads one atom's charge over the k-th of its planes along z. An atom's threads lie along z, so that they add to
// different banks.
__device__ inline void spread_atom(Vec place, real charge, int k, Counter* cube_sums) {
    const Spline x(place.x, EDGE), y(place.y, EDGE), z(place.z, EDGE);
    const real plane_charge = charge * pick(z.weights, k);
    Counter* line = cube_sums + (x.origin * SIDE + y.origin) * SIDE + z.origin + k;
    #pragma unroll UNROLLED
    for (int i = 0; i < ORDER; i++) {
        #pragma unroll UNROLLED
        for (int j = 0; j < ORDER; j++) {
            atomicAdd(line + (i * SIDE + j) * SIDE, Counter(Charge(rint(plane_charge * x.weights[i] * y.weights[j]))));
        }
    }
}

// Adds a cube's sums from shared memory to the mesh. A cube may stick out of the mesh, but its atoms' charge wraps
// round it at most once. Whole blocks call this.
__device__ inline void add_cube(const Counter* cube_sums, Vector<int> corner, const Mesh& mesh, Counter* counters) {
    for (unsigned point = threadIdx.x; point < CUBE_POINTS; point += THREADS) {
        if (!cube_sums[point]) continue;
        const int x = wrapped(corner.x + point / (SIDE * SIDE), mesh.shape.x);
        const int y = wrapped(corner.y + point / SIDE % SIDE, mesh.shape.y);
        atomicAdd(counters + mesh.row(x, y) + wrapped(corner.z + point % SIDE, mesh.shape.z), cube_sums[point]);
    }
}

// Spreads the listed atoms into `counters`. A block takes one cube, and leaves its lists empty for the next launch.
extern "C" __global__ void spread(Batch batch, int first, Mesh mesh, Cubes cubes, Counter* counters) {
    __shared__ Counter cube_sums[CUBE_POINTS];
    int& head = cubes.head(blockIdx.x, threadIdx.x / LANES);
    int entry = head;
    if (!__syncthreads_or(entry)) return;
    head = 0;
    for (int point = threadIdx.x; point < CUBE_POINTS; point += THREADS) cube_sums[point] = 0;
    __syncthreads();

    const real* charges = mesh.charges + Source(batch, mesh, first + blockIdx.y).begin;
    const real unit = MAX_CHARGE / mesh.charge_limit;
    while (entry && threadIdx.x % LANES < ORDER) {
        const Cubes::Link link = cubes.link(entry);
        spread_atom(link.place, charges[entry - 1] * unit, threadIdx.x % LANES, cube_sums);
        entry = link.next;
    }
    __syncthreads();
    add_cube(cube_sums, cubes.cube(blockIdx.x) * EDGE, mesh, counters + blockIdx.y * mesh.points());
}

// Converts the integer sums to reals, and clears them for the next launch. A mesh whose charge overflowed is marked in
// `overflowed`.
extern "C" __global__ void to_density(int first, Mesh mesh, Charge* counters, real* density, int* overflowed) {
    for (int point = thread_in_frame(); point < mesh.points(); point += gridDim.x * blockDim.x) {
        const int64 index = blockIdx.y * mesh.points() + point;
        const Charge charge = counters[index];
        if (charge > MAX_CHARGE || charge < -MAX_CHARGE) overflowed[first + blockIdx.y] = 1;
        density[index] = charge * (mesh.charge_limit / MAX_CHARGE);
        counters[index] = 0;
    }
}
