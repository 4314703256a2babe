// Fourier transforms of a few lines of points at a time, by the threads of one block. The lengths are compiled in.
// All are forward transforms, with exp(-2 pi i k n / N), and none is normalised.

#include "vector.cuh"

struct alignas(2 * sizeof(real)) Complex {
    real re, im;

    __device__ Complex operator+(Complex z) const { return {re + z.re, im + z.im}; }
    __device__ Complex operator-(Complex z) const { return {re - z.re, im - z.im}; }
    __device__ Complex operator*(Complex z) const { return {re * z.re - im * z.im, re * z.im + im * z.re}; }
    __device__ Complex operator*(real factor) const { return {re * factor, im * factor}; }
    __device__ Complex conjugate() const { return {re, -im}; }
    __device__ Complex times_i() const { return {-im, re}; }
};

// The roots of unity exp(-2 pi i k / N). The compiler works them out from their Taylor series.
template <int N>
struct Roots {
    Complex of[N] = {};

    __device__ constexpr Roots() {
        for (int k = 0; k < N; k++) {
            const double angle = 6.283185307179586476925 * (2 * k > N ? k - N : k) / N;
            double cosine = 1, sine = 1;
            for (int power = 30; power > 0; power -= 2) {
                cosine = 1 - cosine * angle * angle / (power * (power - 1));
                sine = 1 - sine * angle * angle / (power * (power + 1));
            }
            of[k] = {real(cosine), real(-angle * sine)};
        }
    }

    // Returns z times the k-th root. Quarter turns need no multiplication.
    __device__ Complex turn(Complex z, int k) const {
        return k == 0 ? z : 4 * k == N ? Complex{z.im, -z.re} : 2 * k == N ? Complex{-z.re, -z.im} : z * of[k];
    }
};

// Returns the largest factor of a number that does not exceed the limit.
__device__ constexpr int largest_factor(int number, int limit) {
    while (number % limit) limit--;
    return limit;
}

// Transforms the few values that one thread holds in its registers.
template <int N>
__device__ __forceinline__ void butterfly(Complex (&values)[N]) {
    constexpr Roots<N> roots;
    constexpr int LENGTH = N > 1 ? largest_factor(N, N / 2) : 1, PARTS = N / LENGTH;
    if constexpr (N == 2) {
        const Complex first = values[0], second = values[1];
        values[0] = first + second;
        values[1] = first - second;
    } else if constexpr (LENGTH == 1) {
        // N is an odd prime. The points n and N - n have the same cosines and opposite sines.
        const Complex first = values[0];
        Complex sums[N / 2 + 1], differences[N / 2 + 1];
        #pragma unroll
        for (int n = 1; n <= N / 2; n++) {
            sums[n] = values[n] + values[N - n];
            differences[n] = values[n] - values[N - n];
            values[0] = values[0] + sums[n];
        }
        #pragma unroll
        for (int k = 1; k <= N / 2; k++) {
            Complex even = first + sums[1] * roots.of[k].re, odd = differences[1] * roots.of[k].im;
            #pragma unroll
            for (int n = 2; n <= N / 2; n++) {
                even = even + sums[n] * roots.of[k * n % N].re;
                odd = odd + differences[n] * roots.of[k * n % N].im;
            }
            values[k] = even + odd.times_i();
            values[N - k] = even - odd.times_i();
        }
    } else {
        // Cooley and Tukey's step transforms interleaved parts, and then joins them.
        Complex parts[PARTS][LENGTH];
        #pragma unroll
        for (int n = 0; n < N; n++) parts[n % PARTS][n / PARTS] = values[n];
        #pragma unroll
        for (int part = 0; part < PARTS; part++) butterfly(parts[part]);
        #pragma unroll
        for (int k = 0; k < LENGTH; k++) {
            Complex across[PARTS];
            #pragma unroll
            for (int part = 0; part < PARTS; part++) across[part] = roots.turn(parts[part][k], part * k);
            butterfly(across);
            #pragma unroll
            for (int part = 0; part < PARTS; part++) values[k + part * LENGTH] = across[part];
        }
    }
}

// The most points of one butterfly.
constexpr int MAX_RADIX = 16;

// The memory in which a block transforms LINES lines of N points. Neighbouring threads take neighbouring lines, so that
// they use different banks.
//
// Each pass splits a line's *parts* into shorter ones, in place. When there are P parts, the p-th holds all that the
// frequencies p, p + P, p + 2 P and so on depend on. Most lengths need two passes.
template <int N, int LINES>
struct Transform {
    Complex points[N][LINES];

    // Returns the line that the calling thread works on.
    __device__ static int line() { return threadIdx.x % LINES; }

    // Transforms the lines. `load(n)` must return a point of the thread's line, and `store(k, value)` takes one of its
    // frequencies. They may use the same memory. `roots` has the N roots of unity. Whole blocks call this.
    template <class Load, class Store>
    __device__ void run(const Complex* roots, Load load, Store store) {
        split<N>(roots, load, store);
        __syncthreads();
    }

private:
    // Returns the first point of a part, once the parts have LENGTH points.
    template <int LENGTH, int WHOLE = N>
    __device__ static unsigned start_of(unsigned part) {
        constexpr int RADIX = largest_factor(WHOLE, MAX_RADIX);
        if constexpr (WHOLE == LENGTH) return 0;
        else return part % RADIX * (WHOLE / RADIX) + start_of<LENGTH, WHOLE / RADIX>(part / RADIX);
    }

    // Splits the parts of LENGTH points, and goes on until their frequencies are stored.
    template <int LENGTH, class Load, class Store>
    __device__ void split(const Complex* roots, Load load, Store store) {
        constexpr int PARTS = N / LENGTH, RADIX = largest_factor(LENGTH, MAX_RADIX), REST = LENGTH / RADIX;
        #pragma unroll 1
        for (unsigned number = threadIdx.x / LINES; number < N / RADIX; number += THREADS / LINES) {
            const unsigned part = number / REST, offset = number % REST, first = start_of<LENGTH>(part) + offset;
            Complex values[RADIX];
            #pragma unroll
            for (int r = 0; r < RADIX; r++) values[r] = load(first + r * REST);
            butterfly(values);
            #pragma unroll
            for (int r = 0; r < RADIX; r++) {
                if constexpr (REST == 1) store(part + r * PARTS, values[r]);
                else points[first + r * REST][line()] = r ? values[r] * roots[r * offset * PARTS] : values[r];
            }
        }
        if constexpr (REST > 1) {
            __syncthreads();
            if constexpr (largest_factor(REST, MAX_RADIX) == 1) sum_terms<REST>(roots, store);
            else split<REST>(roots, [this](int n) { return points[n][line()]; }, store);
        }
    }

    // Transforms parts whose length has only large factors, term by term.
    template <int LENGTH, class Store>
    __device__ void sum_terms(const Complex* roots, Store store) const {
        constexpr int PARTS = N / LENGTH;
        #pragma unroll 1
        for (unsigned k = threadIdx.x / LINES; k < N; k += THREADS / LINES) {
            const unsigned first = start_of<LENGTH>(k % PARTS), step = k - k % PARTS;
            Complex sum = {};
            #pragma unroll 4
            for (unsigned n = 0; n < LENGTH; n++) sum = sum + points[first + n][line()] * roots[n * step % N];
            store(k, sum);
        }
    }
};
