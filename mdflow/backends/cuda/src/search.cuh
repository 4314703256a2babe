// The neighbour search of one warp, which owns one cluster. No list is stored: neighbours are handed to a visitor
// 32 at a time, as they are found. A pair is found from one side only: the search looks forwards among the cluster's
// own side or, if the pass is SPLIT, in all directions among the other side.

#include "columns.cuh"

// A ring in shared memory, which packs the neighbours that the lanes find.
struct Queue {
    static constexpr int SIZE = 2 * WARP;
    Point points[SIZE];
    int members[SIZE];
};

__device__ inline real gap(real low, real high, real other_low, real other_high) {
    return fmax(fmax(other_low - high, low - other_high), real(0));
}

// `visit(point, member, partners)` is called by all lanes together. A lane's neighbour may pair with the first
// `partners` atoms of the cluster.
template <class Visitor>
class Search {
public:
    // The cluster is `size` slots from `first` on its side, and each lane brings the position of one of them.
    // `grid` is the side to search.
    __device__ Search(const Grid& grid, const Box& box, int frame, int first, int size, Vec own, real cutoff,
                      Queue& queue, Visitor& visit)
        : grid(grid), columns(box, grid.shapes[frame]), starts(grid.starts + frame * grid.cells), first(first),
          size(size), low(own), high(own), queue(queue), visit(visit) {
        for (int distance = 1; distance < CLUSTER; distance *= 2) {
            const auto across = [=](real value) { return __shfl_xor_sync(ALL_LANES, value, distance); };
            low = {fmin(low.x, across(low.x)), fmin(low.y, across(low.y)), fmin(low.z, across(low.z))};
            high = {fmax(high.x, across(high.x)), fmax(high.y, across(high.y)), fmax(high.z, across(high.z))};
        }
        // The margin covers the rounding of shifted coordinates and of cell edges.
        reach = cutoff + real(1e-6) * real(fmax(box.a.x, fmax(box.b.y, box.c.z)));
    }

    __device__ void run(const Box& box) {
        if constexpr (!SPLIT) {
            if (lane() < size) enqueue(lane(), grid.points[first + lane()], first + lane());
            held = size;
        }

        const Vec a = box.a.as<real>(), b = box.b.as<real>(), c = box.c.as<real>();
        for (int k = SPLIT ? lowest_image(low.z, c.z) : 0; k * c.z < high.z + reach; k++) {
            const Vec layer = c * real(k);
            for (int j = SPLIT || k ? lowest_image(low.y - layer.y, b.y) : 0; j * b.y + layer.y < high.y + reach; j++) {
                const Vec line = layer + b * real(j);
                for (int i = SPLIT || k || j ? lowest_image(low.x - line.x, a.x) : 0; i * a.x + line.x < high.x + reach; i++) {
                    search_image(line + a * real(i), !(SPLIT || i || j || k));
                }
            }
        }
        if (held) hand_over();
    }

private:
    const Grid& grid;
    const Columns columns;
    const int* starts;
    const int first, size;
    Vec low, high;  // the cluster's bounds
    real reach;
    Queue& queue;
    Visitor& visit;
    int head = 0, held = 0;
    bool begun = SPLIT;  // Until then, the queue starts with the cluster's own atoms.

    __device__ int lowest_image(real coordinate, real edge) const { return int(floor((coordinate - reach) / edge)); }

    // Each lane finds the cells within reach in one column, and then the warp reads those runs one after another.
    __device__ void search_image(Vec shift, bool home) {
        const Vec from = low - shift, to = high - shift;
        const int x0 = columns.bin_x(home ? from.x : from.x - reach), y0 = columns.bin_y(from.y - reach);
        const int rows = columns.bin_y(to.y + reach) - y0 + 1, count = (columns.bin_x(to.x + reach) - x0 + 1) * rows;
        const real width_x = 1 / columns.density.x, width_y = 1 / columns.density.y;
        for (int base = 0; base < count; base += WARP) {
            const int column = base + lane(), x = x0 + column / rows, y = y0 + column % rows;
            const real gap_x = gap(from.x, to.x, x * width_x, (x + 1) * width_x);
            const real gap_y = gap(from.y, to.y, y * width_y, (y + 1) * width_y);
            const real rise2 = reach * reach - gap_x * gap_x - gap_y * gap_y;
            int begin = 0, end = 0;
            if (column < count && rise2 > 0) {
                const real rise = sqrt(rise2);
                const int bottom = columns.cell(x, y, columns.bin_z(from.z - rise));
                const int top = columns.cell(x, y, columns.bin_z(to.z + rise));
                begin = max(starts[min(bottom, top)], home ? first + size : 0);
                end = starts[max(bottom, top) + 1];
            }
            for (unsigned runs = __ballot_sync(ALL_LANES, end > begin); runs; runs &= runs - 1) {
                const int owner = __ffs(runs) - 1;
                search_run(__shfl_sync(ALL_LANES, begin, owner), __shfl_sync(ALL_LANES, end, owner), shift);
            }
        }
    }

    __device__ void search_run(int begin, int end, Vec shift) {
        for (; begin < end; begin += WARP) {
            const int slot = begin + lane();
            Point point = grid.points[min(slot, end - 1)];
            const Vec v = point.position = point.position + shift;
            const Vec outside = {gap(low.x, high.x, v.x, v.x), gap(low.y, high.y, v.y, v.y), gap(low.z, high.z, v.z, v.z)};
            const bool near = slot < end && dot(outside, outside) < reach * reach;
            const unsigned found = __ballot_sync(ALL_LANES, near);
            if (near) enqueue(held + __popc(found & ((1u << lane()) - 1)), point, slot);
            held += __popc(found);
            if (held >= WARP) hand_over();
        }
    }

    __device__ void enqueue(int place, Point point, int slot) {
        const int index = (head + place) & (Queue::SIZE - 1);
        queue.points[index] = point;
        queue.members[index] = grid.members[slot];
    }

    __device__ void hand_over() {
        __syncwarp();
        const int index = head + min(lane(), held - 1);
        const Point point = queue.points[index];
        const int member = queue.members[index];
        __syncwarp();
        visit(point, member, lane() >= held ? 0 : begun ? size : min(lane(), size));
        head ^= WARP;
        held = max(held - WARP, 0);
        begun = true;
    }
};
