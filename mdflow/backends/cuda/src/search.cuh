// The neighbour search of one warp, which owns one cluster. No list is stored: neighbours are handed to a visitor
// 32 at a time, as they are found. A pair is found from one side only: the search looks forwards among the cluster's
// own side or, if the pass is SPLIT, in all directions among the other side.

#include "cluster.cuh"

// What all of a block's searches know of their frame. In shared memory, which spares them registers and divisions.
struct Terrain {
    Columns columns;
    Lattice lattice;
    real width_x, width_y;  // of a column
    real margin;            // It covers the rounding of shifted coordinates and of cell edges.
    real reach;             // the cutoff with that
    const int* starts;

    __device__ void survey(const Grid& grid, const Box& box, int frame, real cutoff) {
        columns = Columns(box, grid.shapes[frame]);
        lattice = Lattice(box);
        width_x = 1 / columns.density.x;
        width_y = 1 / columns.density.y;
        margin = real(2e-6) * fmax(lattice.a.x, fmax(lattice.b.y, lattice.c.z));
        reach = cutoff + margin;
        starts = grid.starts + frame * grid.cells;
    }
};

// In shared memory.
struct Queue {
    static constexpr unsigned SIZE = 2 * WARP;
    Point ring[SIZE];            // It packs the neighbours that the lanes find.
    const Point* origins[WARP];  // for `Runs`
};

// Each lane brings a run of slots. Most are shorter than a warp, so their candidates are numbered end to end.
class Runs {
public:
    int total;

    __device__ Runs(const Point* points, int length, const Point** origins) : origins(origins) {
        const int stop = running_sum(length), rank = rank_among(__ballot_sync(ALL_LANES, length));
        total = __shfl_sync(ALL_LANES, stop, WARP - 1);
        start = length ? stop - length : -1;
        __syncwarp();
        if (length) origins[rank] = points - start;
        __syncwarp();
    }

    // A warp's worth from `base` on, which rises from call to call. Past the total, the last run goes on.
    __device__ Point load(int base) {
        // A bit for each candidate that starts a run. The shift gives 0 for a run that starts elsewhere.
        const unsigned starters = warp_or(__funnelshift_lc(0, 1, start - base));
        const Point* origin = origins[begun + __popc(starters << (WARP - 1 - lane())) - 1];
        begun += __popc(starters);
        __builtin_assume(__isGlobal(origin));
        return origin[base + lane()];
    }

private:
    const Point** origins;  // for each run that is not empty, where candidate 0 would lie
    int start, begun = 0;
};

// Between spans whose middles lie so far apart, and whose half lengths add up to this.
__device__ inline real gap(real apart, real halves) { return fmax(fabs(apart) - halves, real(0)); }

// `visit(atom, partners)` is called by all lanes together. A lane's neighbour may pair with the first `partners`
// atoms of the cluster.
template <class Visitor>
class Search {
public:
    // The cluster is `size` slots from `first` on its side. `grid` is the side to search.
    __device__ Search(const Grid& grid, const Terrain& terrain, const Cluster& cluster, int first, int size,
                      Queue& queue, Visitor& visit)
        : grid(grid), terrain(terrain), first(first), size(size), queue(queue), visit(visit) {
        const Point own = {cluster[lane() % CLUSTER].position, cluster.slots[lane() % CLUSTER]};
        Vec low = own.position, high = low;
        for (int distance = 1; distance < CLUSTER; distance *= 2) {
            const auto across = [=](real value) { return __shfl_xor_sync(ALL_LANES, value, distance); };
            low = {fmin(low.x, across(low.x)), fmin(low.y, across(low.y)), fmin(low.z, across(low.z))};
            high = {fmax(high.x, across(high.x)), fmax(high.y, across(high.y)), fmax(high.z, across(high.z))};
        }
        const auto halved = [](Vec v) { return Vec{uniform(v.x / 2), uniform(v.y / 2), uniform(v.z / 2)}; };
        centre = halved(low + high);
        extent = halved(high - low);
        if constexpr (!SPLIT) {
            if (lane() < size) queue.ring[lane()] = own;
            entered = size;
        }
    }

    __device__ void run() {
        const auto& [a, b, c, per_edge] = terrain.lattice;
        const real& reach = terrain.reach;
        const auto lowest = [&](real middle, real half, real per) { return floor((middle - half - reach) * per); };
        const auto within = [&](real edge, real middle, real half) { return edge < middle + half + reach; };
        for (real k = SPLIT ? lowest(centre.z, extent.z, per_edge.z) : 0; within(k * c.z, centre.z, extent.z); k++) {
            real j = SPLIT || k ? lowest(centre.y - k * c.y, extent.y, per_edge.y) : 0;
            for (; within(j * b.y + k * c.y, centre.y, extent.y); j++) {
                const Vec line = c * k + b * j;
                real i = SPLIT || k || j ? lowest(centre.x - line.x, extent.x, per_edge.x) : 0;
                for (; within(i * a.x + line.x, centre.x, extent.x); i++) {
                    search_image({line.x + i * a.x, line.y, line.z}, !(SPLIT || i || j || k));
                }
            }
        }
        if (entered > handed) hand_over();
    }

private:
    // The lanes take a patch of columns. At the usual cutoffs, one holds all that lie forwards of a cluster.
    static constexpr int PATCH_X = 4, PATCH_Y = WARP / PATCH_X;

    const Grid& grid;
    const Terrain& terrain;
    const int first, size;
    Vec centre, extent;  // the cluster's bounds lie that far to each side
    Queue& queue;
    Visitor& visit;
    unsigned entered = 0, handed = 0;  // neighbours so far, of which the first are the cluster's own unless it is SPLIT

    __device__ void search_image(Vec shift, bool home) {
        const Columns& columns = terrain.columns;
        const Vec middle = centre - shift, from = middle - extent, to = middle + extent;
        // At home, the slots before the cluster's are not searched.
        const int x0 = columns.bin_x(from.x - (home ? terrain.margin : terrain.reach));
        const int x1 = columns.bin_x(to.x + terrain.reach);
        const int y0 = columns.bin_y(from.y - terrain.reach), y1 = columns.bin_y(to.y + terrain.reach);
        for (int patch_x = x0; patch_x <= x1; patch_x += PATCH_X) {
            for (int patch_y = y0; patch_y <= y1; patch_y += PATCH_Y) {
                const int x = patch_x + lane() / PATCH_Y, y = patch_y + lane() % PATCH_Y;
                const int2 run = x <= x1 && y <= y1 ? run_in(x, y, centre - shift) : int2{};
                const int begin = max(run.x, home ? first + size : 0);
                const Runs runs(grid.points + begin, max(run.y - begin, 0), queue.origins);
                if (runs.total) search_runs(runs, shift);
            }
        }
    }

    // The slots of the cells within reach in one column, from the first to just past the last.
    __device__ int2 run_in(int x, int y, Vec middle) const {
        const real gap_x = gap((x + real(0.5)) * terrain.width_x - middle.x, extent.x + terrain.width_x / 2);
        const real gap_y = gap((y + real(0.5)) * terrain.width_y - middle.y, extent.y + terrain.width_y / 2);
        const real rise2 = terrain.reach * terrain.reach - gap_x * gap_x - gap_y * gap_y;
        if (!(rise2 > 0)) return {};
        const Columns& columns = terrain.columns;
        const real rise = rise2 * rsqrt(rise2) + extent.z;
        const int bottom = columns.cell(x, y, columns.bin_z(middle.z - rise));
        const int top = columns.cell(x, y, columns.bin_z(middle.z + rise));
        return {terrain.starts[min(bottom, top)], terrain.starts[max(bottom, top) + 1]};
    }

    // Loading a round ahead hides no more latency, and takes 2% longer on an H200.
    __device__ void search_runs(Runs runs, Vec shift) {
        const real reach2 = uniform(terrain.reach * terrain.reach);
        for (int base = 0; base < runs.total; base += WARP) {
            Point point = runs.load(base);
            point.position += shift;
            const bool near = gap_squared(point.position) < reach2 && base + lane() < runs.total;
            const unsigned found = __ballot_sync(ALL_LANES, near);
            if (near) queue.ring[(entered + rank_among(found)) % Queue::SIZE] = point;
            entered += __popc(found);
            if (entered >= handed + WARP) hand_over();
        }
    }

    __device__ real gap_squared(Vec position) const {
        const Vec v = position - centre;
        const Vec outside = {gap(v.x, extent.x), gap(v.y, extent.y), gap(v.z, extent.z)};
        return dot(outside, outside);
    }

    // Lanes beyond the last neighbour repeat it, and give it no partners.
    __device__ void hand_over() {
        const unsigned place = handed + lane();
        __syncwarp();
        const Point point = queue.ring[min(place, entered - 1) % Queue::SIZE];
        __syncwarp();
        visit(grid.atom_at(point), place >= entered ? 0 : SPLIT ? size : min(place, size));
        handed += WARP;
    }
};
