// The pair potentials. mdflow/model/terms.py gives their formulas, and potentials.py fills in their fields.

#include "columns.cuh"
#include "lennard_jones.cuh"

// The defaults of a potential: it has one energy term, and needs no preparation.
struct Potential {
    static constexpr int TERMS = 1;

    // Fills any shared memory. Whole blocks call this before any pair.
    __device__ void prepare() const {}
};

// Coulomb's potential less a screening polynomial P, with COUNT coefficients in P and in Q.
template <int COUNT>
struct Coulomb : Potential {
    real stretch;  // 2 / cutoff^2
    real p[COUNT], q[COUNT];

    __device__ PairTerm operator()(real r2, Atom own, Atom other) const {
        return (*this)(r2, rsqrt(r2), own.charge * other.charge);
    }

    __device__ PairTerm operator()(real r2, real inverse, real product) const {
        const real t = r2 * stretch - 1;
        real screen = p[0], screen_slope = q[0];
        #pragma unroll
        for (int k = 1; k < COUNT; k++) {
            screen = screen * t + p[k];
            screen_slope = screen_slope * t + q[k];
        }
        return {product * (inverse - screen), product * (inverse * inverse * inverse + screen_slope)};
    }
};

// Returns `bits & MASK | others` in one instruction, where the compiler would take two.
template <unsigned MASK>
__device__ unsigned and_or(unsigned bits, unsigned others) {
    asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(bits) : "n"(MASK), "r"(others));
    return bits;
}

// `Coulomb` in float32, with 2 P cut into PIECES cubics of r^2, whose slope is Q. That takes 8 instructions, not 27.
// Two that are in one kernel must differ in TABLE, which gives each its own shared memory.
template <int PIECES, int TABLE = 0>
struct PiecewiseCoulomb : Potential {
    // Shared memory serves 16 bytes each to 8 lanes at once if they use different banks, so each has its own copy.
    static constexpr int COPIES = 8, PIECE_BYTES = COPIES * sizeof(float4);
    // Adding this puts the number of a piece, times PIECE_BYTES, into a float's lowest bits.
    static constexpr float ALIGNER = (1 << 23) / PIECE_BYTES;

    const float4* cubics;  // highest power first
    float density;         // pieces per nm^2

    __device__ static float4* copies() {
        __shared__ float4 table[PIECES * COPIES];
        return table;
    }

    __device__ void prepare() const {
        #pragma unroll
        for (int base = 0; base < PIECES * COPIES; base += THREADS) {
            copies()[base + threadIdx.x] = cubics[(base + threadIdx.x) / COPIES];
        }
    }

    __device__ PairTerm operator()(real r2, Atom own, Atom other) const {
        return (*this)(r2, rsqrt(r2), own.charge * other.charge);
    }

    __device__ PairTerm operator()(real r2, real inverse, real product) const {
        const unsigned copy = threadIdx.x % COPIES * sizeof(float4);
        const unsigned offset = and_or<(PIECES - 1) * PIECE_BYTES>(__float_as_uint(r2 * density + ALIGNER), copy);
        const auto [a, b, c, d] = *reinterpret_cast<float4*>(reinterpret_cast<char*>(copies()) + offset);
        const real linear = a * r2 + b, quadratic = linear * r2 + c;
        const real doubled = quadratic * r2 + d, slope = (a * r2 + linear) * r2 + quadratic;
        return {product * (inverse - doubled * real(0.5)), product * (inverse * inverse * inverse + slope)};
    }
};

struct ShiftedCoulomb : Potential {
    real per_cutoff2;  // 1 / cutoff^2

    __device__ PairTerm operator()(real r2, Atom own, Atom other) const {
        const real inverse = rsqrt(r2), shift = 1 - r2 * per_cutoff2;
        const real damped = own.charge * other.charge * inverse * shift;
        return {damped * shift, damped * (shift * inverse * inverse + 4 * per_cutoff2)};
    }
};

struct alignas(2 * sizeof(real)) Coefficients {
    real c6, c12;
};

// The cap on 1/r in Lennard-Jones. Types that ignore each other may coincide, as a Go site and its bead do. The cap's
// sixth power is finite, so their zero coefficients give zero. Its twelfth is not, so other types that coincide
// overflow.
constexpr real MAX_INVERSE = sizeof(real) == 4 ? 1e6 : 1e50;

__device__ inline real inverse_distance(real r2, bool may_coincide) {
    return may_coincide ? fmin(rsqrt(r2), MAX_INVERSE) : rsqrt(r2);
}

// The coefficients of each pair of types.
template <class Entry>
struct TypeTable {
    const Entry* entries;
    unsigned types;

    __device__ Entry operator()(Atom own, Atom other) const { return entries[own.type * types + other.type]; }
};

// Lennard-Jones, whose formula is that of a modifier in lennard_jones.cuh.
template <class Modifier>
struct LennardJones : Potential {
    TypeTable<Coefficients> table;
    Modifier modifier;

    __device__ PairTerm operator()(real r2, Atom own, Atom other, bool may_coincide = true) const {
        const Coefficients both = table(own, other);
        return modifier(both.c6, both.c12, r2, inverse_distance(r2, may_coincide));
    }
};

// The coefficients of the force of U = c12 r^-12 - c6 r^-6 + a d^3 + b d^4 + constant, where d is the distance beyond
// the switch's radius. They are 6 c6, 12 c12, 3 a and 4 b.
struct alignas(16) SwitchedCoefficients {
    real attraction, repulsion, quadratic, cubic;
};

// Lennard-Jones under a `PolynomialModifier` that is GROMACS's force switch. The energy is made from the terms of the
// force, which saves two instructions.
struct ForceSwitchedLennardJones : Potential {
    TypeTable<SwitchedCoefficients> table;
    real switch_radius, doubled_shift6, shift12;

    __device__ PairTerm operator()(real r2, Atom own, Atom other, bool may_coincide = true) const {
        const auto [attraction, repulsion, quadratic, cubic] = table(own, other);
        const real inverse = inverse_distance(r2, may_coincide), inverse2 = inverse * inverse;
        const real inverse6 = inverse2 * inverse2 * inverse2, plain = (repulsion * inverse6 - attraction) * inverse6;
        const real d = fmax(r2 * inverse - switch_radius, real(0)), d2 = d * d;
        const real switching = (quadratic + cubic * d) * d2;
        const real shifted = fma(-attraction, inverse6 + doubled_shift6, fma(repulsion, shift12, plain));
        const real twelve_energies = shifted + (3 * switching + quadratic * d2) * d;
        return {twelve_energies * real(1.0 / 12), (plain * inverse - switching) * inverse};
    }
};

struct alignas(16) EwaldCoefficients {
    real c6, c12, on_mesh;
    real shift;  // of the pair's energy
};

// Lennard-Jones under `EwaldModifier`. `Screening` is one of the Coulomb potentials, which without its 1/r evaluates
// the modifier's polynomials.
template <class Screening>
struct EwaldLennardJones {
    static constexpr int TERMS = 1;

    TypeTable<EwaldCoefficients> table;
    Screening screening;

    __device__ void prepare() const { screening.prepare(); }

    __device__ PairTerm operator()(real r2, Atom own, Atom other, bool may_coincide = true) const {
        const auto [c6, c12, on_mesh, shift] = table(own, other);
        const real inverse = inverse_distance(r2, may_coincide), inverse2 = inverse * inverse;
        const real inverse6 = inverse2 * inverse2 * inverse2, net = c12 * inverse6 - c6;
        // Adding a negative zero changes no number, so the compiler drops the 1/r.
        const PairTerm mesh = screening(r2, real(-0.0), -on_mesh);
        return {net * inverse6 + shift + mesh.energy, (c12 * inverse6 + net) * inverse6 * inverse2 * 6 + mesh.scale};
    }
};

// Coulomb and Lennard-Jones in one pass, which shares the search, the distance and the virial. Type 0 has no
// Lennard-Jones. Atoms without a charge may coincide with others, which needs a test if the pass has any that are
// UNCHARGED.
template <class Electrostatic, class Dispersive, bool UNCHARGED>
struct Joint {
    static constexpr int TERMS = 2;

    Electrostatic coulomb;
    Dispersive lennard_jones;

    __device__ void prepare() const {
        coulomb.prepare();
        lennard_jones.prepare();
    }

    // Evaluates Coulomb alone.
    __device__ PairTerm operator()(real r2, Atom own, Atom other) const {
        const real product = own.charge * other.charge;
        return coulomb(r2, UNCHARGED && product == 0 ? 0 : rsqrt(r2), product);
    }

    // Evaluates both terms. Charged atoms that coincide have no finite energy anyway, so the cap on 1/r is only
    // for a pass with UNCHARGED ones.
    __device__ PairTerm both(real r2, Atom own, Atom other) const {
        const PairTerm first = (*this)(r2, own, other), second = lennard_jones(r2, own, other, UNCHARGED);
        return {first.energy, first.scale + second.scale, second.energy};
    }
};

// Evaluates the one or two terms that a potential has.
template <class PairPotential>
__device__ PairTerm all_terms(const PairPotential& potential, real r2, Atom own, Atom other) {
    if constexpr (PairPotential::TERMS == 2) return potential.both(r2, own, other);
    else return potential(r2, own, other);
}
