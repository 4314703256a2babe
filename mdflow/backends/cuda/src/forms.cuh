// The bonded forms: one struct for each of FORMS in mdflow/model/forms.py, with the same name and with its parameters
// in the same order. A form maps its coordinate (a distance, an angle or a dihedral) to an `EnergySlope`, or
// else its links to `EnergyGradients`.

#include "geometry.cuh"
#include "lennard_jones.cuh"

// An energy, and its derivative with respect to the coordinate.
struct EnergySlope {
    real energy, slope;
};

// An energy, and its gradient with respect to each link.
template <int COUNT>
struct EnergyGradients {
    static constexpr int LINKS = COUNT;
    real energy;
    Vec gradients[LINKS];
};

// Returns the value and the slope of a polynomial, whose lowest power comes first.
template <int COUNT>
__device__ inline EnergySlope polynomial(const real (&c)[COUNT], real x) {
    real value = 0, slope = 0;
    #pragma unroll
    for (int power = COUNT - 1; power >= 0; power--) {
        slope = slope * x + value;
        value = value * x + c[power];
    }
    return {value, slope};
}

// Returns k/2 stretch^2 and its slope, given the slope of the stretch along the coordinate.
__device__ inline EnergySlope spring(real stretch, real k, real stretch_slope) {
    return {k * stretch * stretch / 2, k * stretch * stretch_slope};
}

struct harmonic_bond {
    real r0, k;
    __device__ EnergySlope operator()(real r) const { return spring(r - r0, k, 1); }
};

struct quartic_bond {
    real r0_squared, k;
    __device__ EnergySlope operator()(real r) const { return spring(r * r - r0_squared, k / 2, 2 * r); }
};

struct morse {
    real r0, depth, beta;
    __device__ EnergySlope operator()(real r) const {
        const real rise = -expm1(-beta * (r - r0));
        return spring(rise, 2 * depth, beta * (1 - rise));
    }
};

struct cubic_bond {
    real r0, k, cubic;
    __device__ EnergySlope operator()(real r) const {
        const real stretch = r - r0;
        return {k * stretch * stretch * (1 + cubic * stretch), k * stretch * (2 + 3 * cubic * stretch)};
    }
};

struct fene {
    real r_max, k;
    __device__ EnergySlope operator()(real r) const {
        const real ratio = r / r_max, used = ratio < 1 ? ratio * ratio : real(nan(""));
        return {-k / 2 * r_max * r_max * log1p(-used), k * r / (1 - used)};
    }
};

struct restraint_bond {
    real low, high, linear, k;
    __device__ EnergySlope operator()(real r) const {
        if (r < low) return spring(r - low, k, 1);
        if (r <= high) return {};
        const EnergySlope curved = spring(fmin(r, linear) - high, k, 1);
        return {curved.energy + curved.slope * fmax(r - linear, real(0)), curved.slope};
    }
};

struct lennard_jones {
    real c6, c12;
    __device__ EnergySlope operator()(real r) const {
        const real inverse = inverse_of(r), inverse2 = inverse * inverse, inverse6 = inverse2 * inverse2 * inverse2;
        return {(c12 * inverse6 - c6) * inverse6, (6 * c6 - 12 * c12 * inverse6) * inverse6 * inverse};
    }
};

template <class Modifier>
struct SwitchedPair {
    real c6, c12;
    Modifier modifier;
    real cutoff;
    __device__ EnergySlope operator()(real r) const {
        if (r >= cutoff) return {};
        const PairTerm term = modifier(c6, c12, r * r, inverse_of(r));
        return {term.energy, -term.scale * r};
    }
};

using charmm_switch = SwitchedPair<CharmmSwitch>;
using charmm_force_switch = SwitchedPair<CharmmForceSwitch>;

struct coulomb {
    real qq;
    __device__ EnergySlope operator()(real r) const {
        const real inverse = inverse_of(r);
        return {qq * inverse, -qq * inverse * inverse};
    }
};

struct ewald_exclusion {
    real qq, alpha, cutoff;
    __device__ EnergySlope operator()(real r) const {
        if (r >= cutoff) return {};
        // 2 / sqrt(pi) is taken in two parts, because the slope magnifies its rounding.
        constexpr double FACTOR = 1.12837916709551257390;
        const real x = alpha * r, x2 = x * x, peak = fma(alpha, real(FACTOR), alpha * real(FACTOR - real(FACTOR)));
        // The closed form cancels at short range, and is 0/0 where a site lies on its parent.
        if (x < real(sizeof(real) == 4 ? 0.1 : 0.01)) {
            return {-qq * peak * (1 - x2 * (real(1) / 3 - x2 * (real(1) / 10 - x2 * (real(1) / 42)))),
                    qq * peak * alpha * x * (real(2) / 3 - x2 * (real(2) / 5 - x2 * (real(1) / 7)))};
        }
        const real inverse = inverse_of(r), smooth = erf(x) * inverse;
        return {-qq * smooth, qq * (smooth - peak * exp(-x2)) * inverse};
    }
};

struct dispersion_exclusion {
    real c6, beta, cutoff;
    __device__ EnergySlope operator()(real r) const {
        if (r >= cutoff) return {};
        const real beta2 = beta * beta, y = beta2 * r * r, peak = c6 * beta2 * beta2 * beta2, decay = exp(-y);
        real moment;  // the integral of u^7 exp(-y u^2) over u from 0 to 1
        // The closed form cancels at short range, and is 0/0 where a site lies on its parent.
        if (y < 2) {
            real series = 1;
            #pragma unroll
            for (int n = sizeof(real) == 4 ? 16 : 24; n > 4; n--) series = 1 + series * y * (real(1) / n);
            moment = decay * series / 8;
        } else {
            moment = 3 * (1 - decay * (1 + y * (1 + y * (real(0.5) + y / 6)))) / (y * y * y * y);
        }
        return {peak * (decay / 6 + y * moment / 3), -2 * peak * beta2 * r * moment};
    }
};

struct field_exclusion {
    real qq, k, c, cutoff;
    __device__ EnergySlope operator()(real r) const {
        if (r >= cutoff) return {};
        return {qq * (k * r * r - c), 2 * qq * k * r};
    }
};

struct harmonic_angle {
    real theta0, k;
    __device__ EnergySlope operator()(real theta) const { return spring(theta - theta0, k, 1); }
};

struct cosine_angle {
    real cos0, k;
    __device__ EnergySlope operator()(real theta) const { return spring(cos(theta) - cos0, k, -sin(theta)); }
};

struct restricted_angle {
    real cos0, k;
    __device__ EnergySlope operator()(real theta) const {
        const real c = cos(theta), s = sin(theta);
        return spring((c - cos0) / s, k, (cos0 * c - 1) / (s * s));
    }
};

struct quartic_angle {
    real theta0, c[5];
    __device__ EnergySlope operator()(real theta) const { return polynomial(c, theta - theta0); }
};

struct linear_angle {
    real k, a;
    __device__ EnergyGradients<2> operator()(const Vec* links) const {
        const Vec offset = links[0] * a + links[1] * (a - 1);
        return {k / 2 * dot(offset, offset), {offset * (k * a), offset * (k * (a - 1))}};
    }
};

struct periodic_dihedral {
    real phi0, k, n;
    __device__ EnergySlope operator()(real phi) const {
        real sine, cosine;
        sincos(n * phi - phi0, &sine, &cosine);
        return {k * (1 + cosine), -k * n * sine};
    }
};

struct harmonic_improper {
    real phi0, k;
    __device__ EnergySlope operator()(real phi) const {
        return spring(phi - phi0 - 2 * PI * rint((phi - phi0) / (2 * PI)), k, 1);
    }
};

struct dihedral_restraint {
    real phi0, width, k;
    __device__ EnergySlope operator()(real phi) const {
        const real turn = phi - phi0 - 2 * PI * rint((phi - phi0) / (2 * PI));
        return spring(fmax(fabs(turn) - width, real(0)), k, copysign(real(1), turn));
    }
};

struct ryckaert_bellemans {
    real c[6];
    __device__ EnergySlope operator()(real phi) const {
        const EnergySlope series = polynomial(c, -cos(phi));
        return {series.energy, series.slope * sin(phi)};
    }
};

using restricted_dihedral = restricted_angle;

struct bending_torsion {
    real k, a[5];
    __device__ EnergyGradients<3> operator()(const Vec* links) const {
        const Angle first(links), second(links + 1);
        const Dihedral phi(links);
        const real sin1 = sin(first.value), sin2 = sin(second.value), sines = sin1 * sin2;
        const EnergySlope torsion = polynomial(a, cos(phi.value));
        const real weight = k * sines * sines * sines, rise = 3 * k * sines * sines * torsion.energy;
        const real slope1 = rise * cos(first.value) * sin2, slope2 = rise * sin1 * cos(second.value);
        const real phi_slope = -weight * torsion.slope * sin(phi.value);
        return {weight * torsion.energy,
                {phi.gradients[0] * phi_slope + first.gradients[0] * slope1,
                 phi.gradients[1] * phi_slope + first.gradients[1] * slope1 + second.gradients[0] * slope2,
                 phi.gradients[2] * phi_slope + second.gradients[1] * slope2}};
    }
};

struct angle_restraint {
    real theta0, k, n;
    __device__ EnergyGradients<3> operator()(const Vec* links) const {
        const Vec ends[] = {links[0], links[2]};
        const Angle supplement(ends);
        const real phase = n * (PI - supplement.value - theta0), slope = -k * n * sin(phase);
        return {k * (1 - cos(phase)), {supplement.gradients[0] * slope, {}, supplement.gradients[1] * slope}};
    }
};
