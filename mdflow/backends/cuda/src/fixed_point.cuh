// Fixed-point sums of forces and per-atom shares. Integer sums do not depend on the order of addition, so results
// repeat bit for bit. This file owns their scale and range.

#include "vector.cuh"

// The range is 2^63 / FIXED_SCALE: 5e11 in mixed precision, and 2e9 in double.
inline constexpr real FIXED_SCALE = sizeof(real) == 4 ? 1ll << 24 : 1ll << 32;

// Half of the range is left to contributions below LARGE, which would need MAX_EXCESS of them on one atom to fill it.
// Larger ones are counted in `excess`, and may fill the other half.
inline constexpr int MAX_EXCESS = 1 << 16;
inline constexpr real LARGE = real(1ll << 62) / FIXED_SCALE / MAX_EXCESS;

__device__ inline uint64 to_fixed(real value) { return uint64(llrint(value * FIXED_SCALE)); }

// Adds to a 64-bit sum in shared memory, which has fast atomic additions only for 32 bits. So the sum is kept in two
// words, and this carries from one to the other.
__device__ inline void add_with_carry(unsigned* low_word, unsigned* high_word, uint64 value) {
    const unsigned low = value, high = value >> 32;
    const bool carries = atomicAdd(low_word, low) + low < low;
    atomicAdd(high_word, high + carries);
}

// One atom's COUNT fixed-point sums. They read NaN if they may have overflowed.
template <int COUNT>
struct FixedSums {
    uint64 sums[COUNT], excess;

    __device__ static real size_of(const real* values) {
        real size = fabs(values[0]);
        #pragma unroll
        for (int component = 1; component < COUNT; component++) size += fabs(values[component]);
        return size;
    }

    // Returns what a contribution of this size adds to `excess`.
    __device__ static real excess_of(real size) { return size < LARGE ? 0 : fmin(size / LARGE + 1, real(MAX_EXCESS)); }

    __device__ void add(const real* values) {
        const real size = size_of(values);
        if (size == 0) return;
        count_excess(size);
        #pragma unroll
        for (int component = 0; component < COUNT; component++) {
            atomicAdd(sums + component, to_fixed(values[component]));
        }
    }

    __device__ void add(int component, real value) {
        count_excess(fabs(value));
        atomicAdd(sums + component, to_fixed(value));
    }

    __device__ double operator[](int component) const {
        return excess < MAX_EXCESS ? int64(sums[component]) / double(FIXED_SCALE) : nan("");
    }

private:
    __device__ void count_excess(real size) {
        if (!(size < LARGE)) atomicAdd(&excess, uint64(excess_of(size)));
    }
};

// Adds each lane's values to the sums of that lane's atom. Whole warps call this.
// The values are transposed through `stage`, in the warp's shared memory, so that neighbouring lanes add to
// neighbouring words, which the memory serves together. The excess goes with them, as one more number.
template <int COUNT, int SIZE>
__device__ void add_coalesced(FixedSums<COUNT>* targets, unsigned atom, const real* values, real (&stage)[SIZE]) {
    constexpr unsigned WORDS = COUNT + 1;
    static_assert(SIZE >= WARP * WORDS);
    real* own = static_cast<real*>(__builtin_assume_aligned(stage, 16)) + lane() * WORDS;
    #pragma unroll
    for (int component = 0; component < COUNT; component++) own[component] = values[component] * FIXED_SCALE;
    own[COUNT] = FixedSums<COUNT>::excess_of(FixedSums<COUNT>::size_of(values));
    __syncwarp();
    #pragma unroll
    for (int round = 0; round < WORDS; round++) {
        const unsigned number = round * WARP + lane(), target = __shfl_sync(ALL_LANES, atom, number / WORDS);
        uint64* word = reinterpret_cast<uint64*>(targets) + (target * WORDS + number % WORDS);
        atomicAdd(word, uint64(llrint(stage[number])));
    }
    __syncwarp();
}
