// The neighbour search of one warp, for one cluster. No list is stored: neighbours are passed to an evaluator 32 at a
// time, as they are found.

#include "columns.cuh"

// Where a search looks. Looking forwards in the cluster's own grid finds each pair from one of its two points only.
enum class Look { FORWARDS, ALL_AROUND };

// The box and grid of a frame. They are in shared memory, which spares the searches registers and divisions.
struct SearchGeometry {
    Columns columns;
    Lattice lattice;
    real width_x, width_y;  // of a column
    real margin;            // covers the rounding of shifted coordinates and of cell edges.
    const int* starts;      // the frame's part of `Grid::starts`

    // Whole warps call this, and must synchronise before they search.
    __device__ void init(const Grid& grid, const Box& box, int frame) {
        if (lane()) return;
        columns = Columns(box, grid.shapes[frame]);
        lattice = Lattice(box);
        width_x = 1 / columns.density.x;
        width_y = 1 / columns.density.y;
        margin = real(2e-6) * fmax(lattice.a.x, fmax(lattice.b.y, lattice.c.z));
        starts = grid.starts + frame * grid.cells;
    }
};

// A warp's shared memory for the search.
struct SearchSpace {
    static constexpr unsigned RING = 2 * WARP;
    Point ring[RING];            // the neighbours that have been found but not yet evaluated
    const Point* origins[WARP];  // storage for `SlotRanges`
    SearchGeometry geometry;
    real reach;                  // the range of the search with a margin, which would otherwise take a register
};

// One range of candidate slots from each lane, numbered end to end. Most ranges are shorter than a warp, so reading
// them one by one would leave lanes idle.
class SlotRanges {
public:
    int total;

    __device__ SlotRanges(const Point* points, int length, const Point** origins) : origins(origins) {
        const int stop = running_sum(length), rank = rank_among(__ballot_sync(ALL_LANES, length));
        total = __shfl_sync(ALL_LANES, stop, WARP - 1);
        start = length ? stop - length : -1;
        __syncwarp();
        if (length) origins[rank] = points - start;
        __syncwarp();
    }

    // Loads candidate `base + lane()`. `base` must rise by WARP from call to call. Past the total, the last range goes
    // on.
    __device__ Point load(int base) {
        // A bit for each candidate that starts a range. The shift gives 0 for a range that starts elsewhere.
        const unsigned starters = warp_or(__funnelshift_lc(0, 1, start - base));
        const Point* origin = origins[begun + __popc(starters << (WARP - 1 - lane())) - 1];
        begun += __popc(starters);
        __builtin_assume(__isGlobal(origin));
        return origin[base + lane()];
    }

private:
    const Point** origins;  // for each range that is not empty, where candidate 0 would lie
    int start, begun = 0;
};

// Returns the gap between two intervals, given the distance of their middles and the sum of their half lengths.
__device__ inline real gap(real distance, real half_lengths) { return fmax(fabs(distance) - half_lengths, real(0)); }

// The state of `search`, which follows it.
template <int SIZE, bool FORWARDS, class Evaluator>
class Search {
public:
    __device__ Search(const Grid& grid, real range, Point own, int first, int size, SearchSpace& space,
                      Evaluator& evaluate)
        : grid(grid), geometry(space.geometry), reach(space.reach), first(first), size(size), space(space),
          evaluate(evaluate) {
        __syncwarp();
        space.reach = range + geometry.margin;
        __syncwarp();
        Vec low = own.position, high = low;
        for (int distance = 1; distance < SIZE; distance *= 2) {
            const auto across = [=](real value) { return __shfl_xor_sync(ALL_LANES, value, distance); };
            low = {fmin(low.x, across(low.x)), fmin(low.y, across(low.y)), fmin(low.z, across(low.z))};
            high = {fmax(high.x, across(high.x)), fmax(high.y, across(high.y)), fmax(high.z, across(high.z))};
        }
        const auto halved = [](Vec v) { return Vec{uniform(v.x / 2), uniform(v.y / 2), uniform(v.z / 2)}; };
        centre = halved(low + high);
        extent = halved(high - low);
        if constexpr (FORWARDS) {
            if (lane() < size) space.ring[lane()] = own;
            queued = size;
        }
    }

    // Searches each image of the brick that lies within reach.
    __device__ void run() {
        const auto& [a, b, c, inverse_edge] = geometry.lattice;
        const auto lowest = [&](real middle, real half, real per) { return floor((middle - half - reach) * per); };
        const auto within = [&](real edge, real middle, real half) { return edge < middle + half + reach; };
        for (real k = FORWARDS ? 0 : lowest(centre.z, extent.z, inverse_edge.z); within(k * c.z, centre.z, extent.z);
             k++) {
            real j = !FORWARDS || k ? lowest(centre.y - k * c.y, extent.y, inverse_edge.y) : 0;
            for (; within(j * b.y + k * c.y, centre.y, extent.y); j++) {
                const Vec line = c * k + b * j;
                real i = !FORWARDS || k || j ? lowest(centre.x - line.x, extent.x, inverse_edge.x) : 0;
                for (; within(i * a.x + line.x, centre.x, extent.x); i++) {
                    search_image({line.x + i * a.x, line.y, line.z}, FORWARDS && !(i || j || k));
                }
            }
        }
        if (queued > evaluated) evaluate_queued(true);
    }

private:
    const Grid& grid;
    const SearchGeometry& geometry;
    const real& reach;
    const int first, size;
    Vec centre, extent;  // of the cluster's bounding box; `extent` is half its size
    SearchSpace& space;
    Evaluator& evaluate;
    // Counts of neighbours so far. When looking forwards, the first are the cluster's own points.
    unsigned queued = 0, evaluated = 0;

    __device__ void search_image(Vec shift, bool own_image) {
        const Columns& columns = geometry.columns;
        const Vec middle = centre - shift, from = middle - extent, to = middle + extent;
        // In the cluster's own image, the slots before the cluster's are not searched.
        const int x0 = columns.bin_x(from.x - (own_image ? geometry.margin : reach));
        const int x1 = columns.bin_x(to.x + reach);
        const int y0 = columns.bin_y(from.y - reach), y1 = columns.bin_y(to.y + reach);
        const int rows = y1 - y0 + 1, count = (x1 - x0 + 1) * rows;
        for (int base = 0; base < count; base += WARP) {
            // Each lane takes a column. Looking all around, each column is followed by the opposite one, so that all of
            // the cluster's points gain their neighbours at about the same rate.
            const int turn = base + lane(), column = FORWARDS ? turn : turn % 2 ? count - 1 - turn / 2 : turn / 2;
            const int x = x0 + column / unsigned(rows), y = y0 + column % unsigned(rows);
            const int2 range = turn < count ? slots_in_column(x, y, middle) : int2{};
            const int begin = max(range.x, own_image ? first + size : 0);
            const SlotRanges ranges(grid.points + begin, max(range.y - begin, 0), space.origins);
            if (ranges.total) search_ranges(ranges, shift);
        }
    }

    // Returns the slots of the cells within reach in one column, from the first to just past the last.
    __device__ int2 slots_in_column(int x, int y, Vec middle) const {
        const real gap_x = gap((x + real(0.5)) * geometry.width_x - middle.x, extent.x + geometry.width_x / 2);
        const real gap_y = gap((y + real(0.5)) * geometry.width_y - middle.y, extent.y + geometry.width_y / 2);
        const real reach_z2 = reach * reach - gap_x * gap_x - gap_y * gap_y;
        if (!(reach_z2 > 0)) return {};
        const Columns& columns = geometry.columns;
        const real reach_z = reach_z2 * rsqrt(reach_z2) + extent.z;
        const int bottom = columns.cell(x, y, columns.bin_z(middle.z - reach_z));
        const int top = columns.cell(x, y, columns.bin_z(middle.z + reach_z));
        return {geometry.starts[min(bottom, top)], geometry.starts[max(bottom, top) + 1]};
    }

    // Queues the candidates that lie within reach, and evaluates them whenever there are more than a warp's worth.
    // Loading a round ahead hides no more latency, and takes 2% longer on an H200.
    __device__ void search_ranges(SlotRanges ranges, Vec shift) {
        const real reach2 = uniform(reach * reach);
        for (int base = 0; base < ranges.total; base += WARP) {
            Point point = ranges.load(base);
            point.position += shift;
            const bool near = gap_squared(point.position) < reach2 && base + lane() < ranges.total;
            const unsigned near_lanes = __ballot_sync(ALL_LANES, near);
            if (near) space.ring[(queued + rank_among(near_lanes)) % SearchSpace::RING] = point;
            queued += __popc(near_lanes);
            if (queued > evaluated + WARP) evaluate_queued(false);
        }
    }

    __device__ real gap_squared(Vec position) const {
        const Vec v = position - centre;
        const Vec outside = {gap(v.x, extent.x), gap(v.y, extent.y), gap(v.z, extent.z)};
        return dot(outside, outside);
    }

    // Evaluates the next WARP neighbours in the queue. Lanes beyond the last one repeat it, and give it no partners.
    __device__ void evaluate_queued(bool is_last) {
        const unsigned place = evaluated + lane();
        __syncwarp();
        const Point point = space.ring[min(place, queued - 1) % SearchSpace::RING];
        __syncwarp();
        evaluate(point, place >= queued ? 0 : FORWARDS ? min(place, size) : size, is_last);
        evaluated += WARP;
    }
};

// Finds every periodic image of a point of `grid` within `range` of a cluster's bounding box, and has it evaluated.
// The cluster is `size` slots from `first` on, at most SIZE. `own` is its point number `lane() % SIZE`, or its last.
//
// All lanes call `evaluate(point, partners, is_last)` together. A lane's neighbour may pair with the first `partners`
// points of the cluster. If there are any calls, `is_last` is set in the last.
template <int SIZE, Look LOOK, class Evaluator>
__device__ void search(const Grid& grid, real range, Point own, int first, int size, SearchSpace& space,
                       Evaluator& evaluate) {
    Search<SIZE, LOOK == Look::FORWARDS, Evaluator>(grid, range, own, first, size, space, evaluate).run();
}

// Returns where a warp's cluster number `iteration` begins among the slots of its frame. Each warp of a block takes
// CLUSTERS_PER_WARP clusters of SIZE slots.
template <int SIZE>
__device__ int cluster_offset(int warp, int iteration) {
    return ((blockIdx.x * CLUSTERS_PER_WARP + iteration) * WARPS + warp) * SIZE;
}
