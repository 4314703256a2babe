// A *band* is the few neighbouring rows of one plane that a block transforms along z. Two real rows make one complex
// line: the band's first half gives the real parts, and its second half the imaginary ones.

#include "mesh.cuh"

// Charge is spread as integers, whose order does not matter. They are as wide as `real`.
using Charge = Integers<sizeof(real)>::Signed;
using Counter = Integers<sizeof(real)>::Unsigned;

// The place of the calling block's band in its mesh. A plane's last band may have fewer rows than ROWS.
struct Band {
    static constexpr int ROWS = 2 * LINES_Z, PER_PLANE = (NY + ROWS - 1) / ROWS;

    int x = blockIdx.x / PER_PLANE, y = blockIdx.x % PER_PLANE * ROWS, rows = min(ROWS, NY - y);

    __device__ Complex* waves_in(Complex* field) const { return field + (x * NY + y) * ROW_WAVES; }
};

struct BandMemory {
    // A row has room for splines that reach past its end. Its length is twice an odd number, which puts the points that
    // a warp transforms together into different banks.
    static constexpr int ROW_LENGTH = (NZ + ORDER) / 4 * 4 + 2;

    union {
        Counter sums[Band::ROWS][ROW_LENGTH];
        real values[Band::ROWS][ROW_LENGTH];
    };
    Transform<NZ, LINES_Z> transform;

    __device__ Complex point(int line, int z) const { return {values[line][z], values[line + LINES_Z][z]}; }

    __device__ void set_point(int line, int z, Complex value) {
        values[line][z] = value.re;
        values[line + LINES_Z][z] = value.im;
    }

    // Transforms the lines whose points `load` returns, and leaves the results in `values`. Whole blocks call this.
    template <class Load>
    __device__ void transform_lines(const Mesh& mesh, Load load) {
        transform.run(mesh.roots + NX + NY, load, [&](int k, Complex value) { set_point(transform.line(), k, value); });
    }
};

// Returns the index of the wave along z that is the mirror image of the k-th.
__device__ inline int mirror_of(int k) { return k ? NZ - k : 0; }
