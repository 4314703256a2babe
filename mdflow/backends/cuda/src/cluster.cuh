// The atoms that a warp of the pair traversal owns.

#include "columns.cuh"
#include "exclusions.cuh"

// In shared memory.
struct Cluster {
    // What every pair needs is one load.
    struct alignas(16) Charged {
        Vec position;
        real charge;
    };

    // In bytes. False suspects cost less than a test of each atom would. Half or twice as many change little.
    static constexpr int SIEVE = 1024;

    Charged atoms[CLUSTER];
    int types[CLUSTER], members[CLUSTER], slots[CLUSTER];
    Window windows[CLUSTER];
    // A byte for each member's number modulo SIEVE, with a bit for each of the cluster's atoms that may exclude it.
    uint4 sieve[SIEVE / sizeof(uint4)];

    // Whole warps call this, to take `size` slots from `first` on. Atoms whose type is `leading` come first, and their
    // number is returned. A short cluster repeats its last atom, which is given no partners.
    template <class Test>
    __device__ int take(const Grid& grid, const Exclusions& exclusions, int first, int size, Test leading) {
        const Point point = grid.points[first + min(lane(), size - 1)];
        const Tag tag = grid.tags[first + min(lane(), size - 1)];
        const bool leads = lane() < size && leading(tag.type);
        const unsigned leaders = __ballot_sync(ALL_LANES, leads);
        const int own = leads ? rank_among(leaders) : __popc(leaders) + rank_among(~leaders);
        __syncwarp();
        if (lane() < CLUSTER) {
            atoms[own] = {point.position, tag.charge};
            types[own] = tag.type;
            members[own] = tag.member;
            slots[own] = point.slot;
            windows[own] = exclusions.windows[tag.member];
        }
        fill_sieve(exclusions);
        return __popc(leaders);
    }

    __device__ Atom operator[](int own) const {
        return {atoms[own].position, atoms[own].charge, types[own], members[own]};
    }

    // A bit for each of them that excludes the other atom.
    __device__ unsigned excluded(const Exclusions& exclusions, int other) const {
        unsigned found = 0;
        for (unsigned suspects = reinterpret_cast<const unsigned char*>(sieve)[other & (SIEVE - 1)]; suspects;) {
            const int own = 31 - __clz(suspects);
            suspects ^= 1u << own;
            found |= exclusions.excludes(windows[own], members[own], other) << own;
        }
        return found;
    }

private:
    __device__ void fill_sieve(const Exclusions& exclusions) {
        #pragma unroll
        for (int base = 0; base < SIEVE / sizeof(uint4); base += WARP) sieve[base + lane()] = {};
        __syncwarp();
        const int own = lane() % CLUSTER, stop = exclusions.offsets[members[own] + 1];
        #pragma unroll 1
        for (int entry = exclusions.offsets[members[own]] + lane() / CLUSTER; entry < stop; entry += WARP / CLUSTER) {
            const unsigned byte = exclusions.partners[entry] & (SIEVE - 1);
            atomicOr(reinterpret_cast<unsigned*>(sieve) + byte / 4, 1u << (byte % 4 * 8 + own));
        }
        __syncwarp();
    }
};
