// What the lanes of a warp work out together. Whole warps call these.

inline constexpr int WARP = 32;
inline constexpr unsigned ALL_LANES = 0xffffffffu;

__device__ inline int lane() { return threadIdx.x % WARP; }

// For a value that all lanes share. The compiler then knows that, so it branches and keeps it once for the whole warp.
template <class T>
__device__ T uniform(T value) { return __shfl_sync(ALL_LANES, value, 0); }

// How many of these lanes come before this one.
__device__ inline int rank_among(unsigned lanes) { return __popc(lanes & ((1u << lane()) - 1)); }

// Every lane gets the total of its run of WIDTH lanes, added in a fixed order.
template <int WIDTH = WARP, class T>
__device__ T warp_sum(T value) {
    for (int distance = WIDTH / 2; distance; distance /= 2) value += __shfl_xor_sync(ALL_LANES, value, distance);
    return value;
}

// Of this lane's value and those before it.
__device__ inline int running_sum(int value) {
    for (int distance = 1; distance < WARP; distance *= 2) {
        const int before = __shfl_up_sync(ALL_LANES, value, distance);
        if (lane() >= distance) value += before;
    }
    return value;
}

// Of bits that no two lanes share.
__device__ inline unsigned warp_or(unsigned bits) {
#if __CUDA_ARCH__ >= 800
    return __reduce_or_sync(ALL_LANES, bits);
#else
    return warp_sum(bits);
#endif
}
