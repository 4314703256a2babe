// The potential and the accumulator with which the pair kernel counts pairs by their distance.
//
// The totals are doubles that hold whole numbers, so atomic additions give the same bits in any order.

#include "accumulators.cuh"

// A block's counts of the first CAPACITY bins, in shared memory. Any later bins are counted in global memory at once.
// Each bin then gets so few of the pairs that the threads seldom wait for each other.
struct BlockHistogram {
    static constexpr int CAPACITY = 2048;

    int bins;
    unsigned counts[CAPACITY];

    __device__ static BlockHistogram& get() {
        __shared__ BlockHistogram histogram;
        return histogram;
    }
};

// Gives a pair's distance in bins in place of an energy, or -1 if its atoms have the same label, which is their type.
struct DistanceBins : Potential {
    real bins_per_length;
    int bins;

    __device__ void prepare() const {
        BlockHistogram& histogram = BlockHistogram::get();
        if (threadIdx.x == 0) histogram.bins = bins;
        for (int bin = threadIdx.x; bin < min(bins, histogram.CAPACITY); bin += THREADS) histogram.counts[bin] = 0;
    }

    __device__ PairTerm operator()(real r2, Atom own, Atom other) const {
        const real place = fmin(sqrt(r2) * bins_per_length, real(bins - 1));
        return {own.type == other.type ? real(-1) : place, 0};
    }
};

// Adds 1 to the bin of each pair. `partials.first` is the histogram of the whole batch, as (frame, bin).
struct HistogramAccumulator {
    static constexpr int STAGE = 1;
    // A warp empties the block's counts after this many rounds of 32 neighbours, so that none can overflow.
    static constexpr unsigned ROUNDS_PER_FLUSH = (1u << 31) / (THREADS * CLUSTER);

    const Batch& batch;
    const int* atoms;
    const int frame;
    real (&stage)[STAGE];
    const Partials& partials;
    unsigned rounds = 0;

    __device__ void begin_cluster(const Cluster& cluster) {}

    template <int TERMS>
    __device__ void add_pair(int own, bool counts, Vec separation, PairTerm term) {
        if (!(counts && term.energy >= 0)) return;
        const int bin = term.energy;
        if (bin < BlockHistogram::CAPACITY) atomicAdd(BlockHistogram::get().counts + bin, 1u);
        else atomicAdd(totals() + bin, 1.0);
    }

    __device__ void finish_neighbour(const Atom& neighbour) {
        if (++rounds % ROUNDS_PER_FLUSH == 0) flush(lane(), WARP);
    }

    __device__ void flush_cluster(const Cluster& cluster) {}

    // All warps of the block must call this.
    __device__ void finish_warp() const {
        __syncthreads();
        flush(threadIdx.x, THREADS);
    }

    __device__ double* totals() const { return partials.first + int64(frame) * BlockHistogram::get().bins; }

    // Moves every `step`-th of the block's counts, from `first` on, to the totals. Other warps may still be counting.
    __device__ void flush(int first, int step) const {
        BlockHistogram& histogram = BlockHistogram::get();
        #pragma unroll 1
        for (int bin = first; bin < min(histogram.bins, histogram.CAPACITY); bin += step) {
            if (const unsigned count = atomicExch(histogram.counts + bin, 0)) atomicAdd(totals() + bin, double(count));
        }
    }
};
