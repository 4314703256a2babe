// Collective operations of a warp's 32 lanes. Whole warps must call those that shuffle or reduce.

inline constexpr int WARP = 32;
inline constexpr int WARPS = THREADS / WARP;  // in a block
inline constexpr unsigned ALL_LANES = 0xffffffffu;

__device__ inline int lane() { return threadIdx.x % WARP; }

// Returns a value that is the same in all lanes, in a way that tells the compiler so. It then branches on the value,
// and stores it, once for the whole warp.
template <class T>
__device__ T uniform(T value) { return __shfl_sync(ALL_LANES, value, 0); }

// Returns how many of the lanes in the mask come before the calling one.
__device__ inline int rank_among(unsigned lanes) { return __popc(lanes & ((1u << lane()) - 1)); }

// Returns to every lane the total of its run of WIDTH lanes, added in a fixed order.
template <int WIDTH = WARP, class T>
__device__ T warp_sum(T value) {
    for (int distance = WIDTH / 2; distance; distance /= 2) value += __shfl_xor_sync(ALL_LANES, value, distance);
    return value;
}

// Returns the largest value of all lanes.
template <class T>
__device__ T warp_max(T value) {
    for (int distance = WARP / 2; distance; distance /= 2) {
        value = max(value, __shfl_xor_sync(ALL_LANES, value, distance));
    }
    return value;
}

// Returns the sum of this lane's value and those of the lanes before it.
__device__ inline int running_sum(int value) {
    for (int distance = 1; distance < WARP; distance *= 2) {
        const int before = __shfl_up_sync(ALL_LANES, value, distance);
        if (lane() >= distance) value += before;
    }
    return value;
}

// Returns the bitwise OR over all lanes. No two lanes may set the same bit.
__device__ inline unsigned warp_or(unsigned bits) {
#if __CUDA_ARCH__ >= 800
    return __reduce_or_sync(ALL_LANES, bits);
#else
    return warp_sum(bits);
#endif
}
