// Inverses, square roots and angles for the bonded terms. In float32 they are within two units in the last place, and
// take half the instructions of the library's functions, which also handle infinite and denormal numbers.

#include "vector.cuh"

// The hardware's estimates are biased, which would add up over a frame. One step of Newton's method removes that.
__device__ inline float inverse_of(float x) {
    const float estimate = __fdividef(1, x);
    return fma(estimate, fma(-x, estimate, 1.f), estimate);
}

__device__ inline double inverse_of(double x) { return 1 / x; }

__device__ inline real inverse_or_zero(real x) { return x != 0 ? inverse_of(x) : 0; }

__device__ inline float square_root(float x) {
    const float inverse = rsqrt(fmax(x, 1e-37f)), estimate = x * inverse;
    return fma(fma(-estimate, estimate, x), inverse / 2, estimate);
}

__device__ inline double square_root(double x) { return sqrt(x); }

// Unlike PI, this is in double precision whatever the working precision is.
constexpr double HALF_TURN = 3.14159265358979323846;

// Subtracts from a constant in two parts. Rounded to float32, the constant would shift all results the same way.
__device__ inline float subtract_from(double constant, float x) {
    return float(constant) + (float(constant - float(constant)) - x);
}

// Returns atan2(y, x).
__device__ inline float polar_angle(float y, float x) {
    // The minimax fit of (atan(t) - t) / t^3 in powers of t^2, highest first. Up to t = 1, atan(t) errs by 2e-8.
    constexpr float FIT[] = {0.0029203598f, -0.01636652f, 0.043209426f, -0.075519934f,
                             0.10665893f,   -0.14211024f, 0.19993769f,  -0.33333153f};
    const bool is_steep = fabs(y) > fabs(x);
    const float t = fabs(is_steep ? x : y) * inverse_or_zero(fabs(is_steep ? y : x));
    float series = FIT[0];
    #pragma unroll
    for (int power = 1; power < 8; power++) series = series * (t * t) + FIT[power];
    float angle = fma(series * (t * t), t, t);
    if (is_steep) angle = subtract_from(HALF_TURN / 2, angle);
    if (__float_as_int(x) < 0) angle = subtract_from(HALF_TURN, angle);
    return copysign(angle, y);
}

__device__ inline double polar_angle(double y, double x) { return atan2(y, x); }
