// The switching functions of coordination numbers, as pair potentials. mdflow/model/terms.py gives their formulas.

#include "potentials.cuh"

struct StepFunction : Potential {
    __device__ PairTerm operator()(real, Atom, Atom) const { return {1, 0}; }
};

// Sums over the first terms of the geometric series 1 + t + t^2 + ...
struct Series {
    real power;   // the first term that is left out
    real total;   // the sum of the terms
    real moment;  // their sum, weighted by their exponents

    __device__ real mean() const { return moment / total; }
};

// Returns the sums over TERMS terms, by repeated doubling.
template <int TERMS>
__device__ Series series(real t) {
    if constexpr (TERMS == 1) {
        return {t, 1, 0};
    } else if constexpr (TERMS % 2) {
        const auto [power, total, moment] = series<TERMS - 1>(t);
        return {power * t, total + power, moment + (TERMS - 1) * power};
    } else {
        const auto [power, total, moment] = series<TERMS / 2>(t);
        return {power * power, total + power * total, moment + power * (moment + TERMS / 2 * total)};
    }
}

// The rational switching function, with its exponents compiled in. Unless it is SHIFTED by a d0, even exponents need no
// square root.
template <int COMMON, int LOW, int EXCESS, bool RISING, bool SHIFTED>
struct RationalFunction : Potential {
    real r0, d0, offset, gain;

    __device__ PairTerm operator()(real r2, Atom, Atom) const {
        constexpr bool ROOTED = SHIFTED || COMMON % 2;
        const real r = sqrt(r2), beyond = fmax(r - d0, real(0)), per_r0 = 1 / r0;
        const real x = series<ROOTED ? COMMON : COMMON / 2>(ROOTED ? beyond * per_r0 : r2 * per_r0 * per_r0).power;
        const bool outside = x > 1;
        const real t = fmin(x, 1 / x);
        const Series low = series<LOW>(t), excess = series<EXCESS>(t);
        const real a = low.total * (outside ? excess.power : 1), c = excess.total * (outside ? 1 : low.power);
        const real spread = excess.mean() - low.mean(), steepness = outside ? EXCESS - spread : LOW + spread;

        const real inverse = 1 / (RISING ? a : a + c), gained = gain * c * inverse;
        const real value = RISING ? 1 + gained : (a - offset * c) * inverse;
        const real fall = (RISING ? -gained : gained * a * inverse) * steepness, lever = ROOTED ? beyond * r : r2;
        return {fmax(value, real(0)), lever > 0 ? COMMON * r0 * fall / lever : 0};
    }
};
