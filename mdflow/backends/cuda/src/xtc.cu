// Unpack the compressed coordinates that mdflow/backends/xtc.py describes, with the CPU decoder's checks and bits.
// Where a group starts depends on all the flags before it. So one kernel reads only the flags, and marks the groups
// for another to decode all at once.

#include "vector.cuh"

enum Fault { SOUND, BAD_HEADER, BAD_LENGTH, BAD_RUN, BAD_STEP, OUT_OF_BOUNDS };

using Digits = Vector<int64>;

__device__ inline int bit_length(uint64 number) { return 64 - __clzll(number); }

__device__ inline unsigned swapped(unsigned word) { return __byte_perm(word, 0, 0x0123); }

struct Stream {
    const unsigned* words;

    // Up to 32 bits from bit `at` on.
    __device__ unsigned bits(int64 at, int count) const {
        const unsigned* pair = words + (at >> 5);
        return __funnelshift_l(swapped(pair[1]), swapped(pair[0]), at & 31) >> (32 - count);
    }

    // Up to 56 bits that hold whole bytes, lowest first, and then the top of the number.
    __device__ uint64 number(int64 at, int count) const {
        const uint64 in_order = uint64(swapped(bits(at + 32, 32))) << 32 | swapped(bits(at, 32));
        const int whole = count & ~7;
        return (in_order & ((1ull << whole) - 1)) | (in_order >> whole & 0xFF) >> (8 - count + whole) << whole;
    }

    // The three digits of a number of up to 72 bits.
    __device__ Digits digits(int64 at, int count, uint64 radix_y, uint64 radix_z) const {
        const int split = count > 56 ? 24 : 0;
        const uint64 high = split ? number(at + split, count - split) : 0;
        const uint64 low = high % radix_z << split | number(at, split ? split : count);
        const uint64 rest = (high / radix_z << split) + low / radix_z;
        return Vector<uint64>{rest / radix_y, rest % radix_y, low % radix_z}.as<int64>();
    }
};

// A row of `Packed.fields`.
struct Header {
    int64 first, stop;
    Digits low, sizes;
    int64 step_bits;

    // Whether an atom in full is three numbers, and not one.
    __device__ bool apart() const { return max(sizes.x, max(sizes.y, sizes.z)) > 0xFFFFFF; }

    __device__ int full_bits() const {
        if (apart()) return bit_length(sizes.x) + bit_length(sizes.y) + bit_length(sizes.z);
        const uint64 two = sizes.x * sizes.y, above = __umul64hi(two, sizes.z);
        return above ? 64 + bit_length(above) : bit_length(two * sizes.z);
    }

    __device__ Digits in_full(Stream stream, int64 at) const {
        if (!apart()) return stream.digits(at, full_bits(), sizes.y, sizes.z);
        const int x = bit_length(sizes.x), y = bit_length(sizes.y), z = bit_length(sizes.z);
        return {stream.bits(at, x), stream.bits(at + x, y), stream.bits(at + x + y, z)};
    }

    __device__ bool holds(Digits v) const {
        return uint64(v.x) < uint64(sizes.x) && uint64(v.y) < uint64(sizes.y) && uint64(v.z) < uint64(sizes.z);
    }
};

// Mirrored in xtc.py.
struct Packed {
    Stream stream;
    const Header* headers;
    const float* units;
    const int* radix;
    int fewest_bits, radix_count, atoms;
};

// A group that lies within its frame.
struct alignas(16) Mark {
    int64 at;
    int atom;
    unsigned char run, step_bits, flag_bits;
};

// A stretch of one frame's stream, in shared memory. Read in place, nearly every round of the search waits for a new
// line of the cache: on an H200 it then takes 40% longer, or 15% with a prefetch.
class Window {
public:
    static constexpr int WORDS = 2048;  // A round spans at most 817.

    // The frame ends at bit `end`.
    __device__ Window(Stream stream, int64 end, unsigned* words)
        : stream(stream), last(end / 32 + SPARE), words(words) {}

    // Load `count` bits from `at` on, unless they are here, and give the place of the first. A whole warp calls this.
    __device__ int cover(int64 at, int count) {
        if (at - 32 * first > 32 * (WORDS - SPARE) - count) {
            first = at / 32;
            __syncwarp();
#pragma unroll 16
            for (int word = lane(); word < WORDS; word += WARP) words[word] = stream.words[min(first + word, last)];
            __syncwarp();
        }
        return at - 32 * first;
    }

    __device__ unsigned bits(int place, int count) const { return Stream{words}.bits(place, count); }

private:
    static constexpr int SPARE = 8;  // words, for the flag of a group that starts just before an end
    const Stream stream;
    const int64 last;
    unsigned* const words;
    int64 first = -WORDS;
};

// A warp for each frame. Groups are alike up to the next set flag, so lane n tries the place of the n-th such group,
// and the warp moves on past the first lane that finds something else.
extern "C" __global__ void mark_groups(Packed packed, Mark* marks, int* counts, int* faults) {
    if (threadIdx.x >= WARP) return;
    const int frame = blockIdx.y;
    const Header header = packed.headers[frame];
    const int full_bits = header.full_bits();
    const int64 end = 8 * header.stop;
    marks += int64(frame) * packed.atoms;
    __shared__ unsigned words[Window::WORDS];
    Window window(packed.stream, end, words);

    int64 at = 8 * header.first, step_bits = header.step_bits;
    int atom = 0, run = 0, count = 0, fault = packed.units[frame] == 0 ? BAD_HEADER : SOUND;
    while (atom < packed.atoms && !fault) {
        const bool known = packed.fewest_bits <= step_bits && step_bits < packed.radix_count;
        const int step = known ? step_bits : 0, own_atom = atom + lane() * (run + 1);
        const int stride = full_bits + 1 + run * step, place = window.cover(at, WARP * stride) + lane() * stride;
        const int64 own_at = at + lane() * stride;
        const int six = window.bits(place + full_bits, 6), flag = six >> 5, code = six & 31;
        const int own_run = flag ? code / 3 : run, flag_bits = 1 + 5 * flag, next_atom = own_atom + own_run + 1;
        const int own_fault = own_at >= end               ? BAD_LENGTH
                              : next_atom > packed.atoms ? BAD_RUN
                              : own_run && !known        ? BAD_STEP
                                                         : SOUND;

        const bool differs = flag || own_fault || next_atom == packed.atoms || lane() == WARP - 1;
        const int last = __ffs(__ballot_sync(ALL_LANES, differs)) - 1;
        const auto of_last = [=](auto value) { return __shfl_sync(ALL_LANES, value, last); };
        fault = of_last(own_fault);
        const int sound = last + !fault;
        using Byte = unsigned char;
        if (lane() < sound) marks[count + lane()] = {own_at, own_atom, Byte(own_run), Byte(step), Byte(flag_bits)};
        count += sound;
        at = of_last(own_at + full_bits + flag_bits + own_run * step);
        atom = of_last(next_atom);
        run = of_last(own_run);
        step_bits += of_last(flag * (code % 3 - 1));
    }
    if (lane() == 0) {
        counts[frame] = count;
        faults[frame] = fault ? fault : end - 8 < at && at <= end ? SOUND : BAD_LENGTH;
    }
}

// A thread for each group. The marks stop at a frame's first fault, so one that is found here comes earlier.
extern "C" __global__ void unpack_groups(Packed packed, const Mark* marks, const int* counts, int* faults, Vec* out) {
    const int frame = blockIdx.y;
    if (thread_in_frame() >= counts[frame]) return;
    const int64 before = int64(frame) * packed.atoms;
    const Mark mark = marks[before + thread_in_frame()];
    const Header header = packed.headers[frame];
    const int64 radix = packed.radix[mark.step_bits], half = radix / 2;

    Digits place = header.in_full(packed.stream, mark.at);
    int64 at = mark.at + header.full_bits() + mark.flag_bits;
    for (int member = 0; member <= mark.run; member++) {
        if (member) {
            place += packed.stream.digits(at, mark.step_bits, radix, radix) - Digits{half, half, half};
            at += mark.step_bits;
        }
        if (!header.holds(place)) faults[frame] = OUT_OF_BOUNDS;
        // The first two atoms of a run trade places.
        const int atom = mark.atom + (mark.run && member < 2 ? 1 - member : member);
        out[before + atom] = (place + header.low).as<float>() * packed.units[frame];
    }
}
