// Kernels that unpack the compressed coordinates that mdflow/backends/xtc.py describes, with the CPU decoder's checks
// and bits. Where a group of atoms starts depends on all the flags before it. So one kernel reads only the flags and
// records where the groups start, and another decodes them all at once.

#include "vector.cuh"

// Indices into FAULTS of mdflow/backends/xtc.py.
enum Fault { NO_FAULT, BAD_HEADER, BAD_LENGTH, BAD_RUN, BAD_STEP, OUT_OF_BOUNDS };

using Digits = Vector<int64>;

__device__ inline int bit_length(uint64 number) { return 64 - __clzll(number); }

__device__ inline unsigned byte_swap(unsigned word) { return __byte_perm(word, 0, 0x0123); }

// The radix of a digit. A GPU has no instruction that divides integers, and a multiplication in double precision is
// several times as fast as the compiler's routine.
struct Radix {
    double radix, inverse;

    __device__ explicit Radix(int64 radix) : radix(radix), inverse(1.0 / radix) {}

    // Divides a whole number below 2^50 by the radix, and returns the remainder. The half outweighs all rounding.
    __device__ double take_digit(double& number) const {
        const double quotient = floor((number + 0.5) * inverse), digit = number - quotient * radix;
        number = quotient;
        return digit;
    }
};

// A big-endian stream of bits.
struct BitStream {
    const unsigned* words;

    // Reads up to 32 bits from bit `at` on.
    __device__ unsigned bits(int at, int count) const {
        const unsigned* pair = words + (at >> 5);
        return __funnelshift_l(byte_swap(pair[1]), byte_swap(pair[0]), at & 31) >> (32 - count);
    }

    // Reads a number of up to 56 bits, which is stored as whole bytes, lowest first, and then its top bits.
    __device__ uint64 number(int at, int count) const {
        const uint64 in_order = uint64(byte_swap(bits(at + 32, 32))) << 32 | byte_swap(bits(at, 32));
        const int whole = count & ~7;
        return (in_order & ((1ull << whole) - 1)) | (in_order >> whole & 0xFF) >> (8 - count + whole) << whole;
    }

    // Reads a number of up to 72 bits, and returns its three mixed-radix digits, each of up to 25 bits.
    __device__ Digits digits(int at, int count, Radix of_y, Radix of_z) const {
        constexpr int LOW_BITS = 24;
        const bool is_long = count > 2 * LOW_BITS;
        double rest = number(at, is_long ? LOW_BITS : count), high = 0;
        if (is_long) {
            high = number(at + LOW_BITS, count - LOW_BITS);
            rest += of_z.take_digit(high) * (1 << LOW_BITS);
        }
        const double z = of_z.take_digit(rest);
        rest += high * (1 << LOW_BITS);
        const double y = of_y.take_digit(rest);
        return DoubleVec{rest, y, z}.as<int64>();
    }
};

// A row of `Packed.fields`.
struct Header {
    int64 first, stop;
    Digits low, sizes;
    int64 step_bits;

    // Returns whether an atom in full is stored as three numbers, and not as one.
    __device__ bool stored_separately() const { return max(sizes.x, max(sizes.y, sizes.z)) > 0xFFFFFF; }

    __device__ int full_bits() const {
        if (stored_separately()) return bit_length(sizes.x) + bit_length(sizes.y) + bit_length(sizes.z);
        const uint64 two = sizes.x * sizes.y, above = __umul64hi(two, sizes.z);
        return above ? 64 + bit_length(above) : bit_length(two * sizes.z);
    }

    __device__ Digits read_separately(BitStream stream, int at) const {
        const int x = bit_length(sizes.x), y = bit_length(sizes.y), z = bit_length(sizes.z);
        return {stream.bits(at, x), stream.bits(at + x, y), stream.bits(at + x + y, z)};
    }

    __device__ bool contains(Digits v) const {
        return uint64(v.x) < uint64(sizes.x) && uint64(v.y) < uint64(sizes.y) && uint64(v.z) < uint64(sizes.z);
    }
};

// The compressed frames of a batch. Mirrored in xtc.py.
struct Packed {
    BitStream stream;
    const Header* headers;
    const float* units;
    const int* radix;
    int min_step_bits, radix_count, atoms;
};

// Where a group starts in the stream and among the atoms, and its layout. Only groups within their frame get one.
struct alignas(16) GroupStart {
    int64 at;
    int atom;
    unsigned char run, step_bits, flag_bits;
};

// A stretch of one frame's stream, in shared memory. Read in place, nearly every round of the search waits for a new
// line of the cache: on an H200 it then takes 40% longer, or 15% with a prefetch.
class StreamCache {
public:
    static constexpr int WORDS = 2048;  // A round spans at most 817.

    // The frame ends at bit `end`.
    __device__ StreamCache(BitStream stream, int64 end, unsigned* words)
        : stream(stream), last(end / 32 + SPARE), words(words) {}

    // Loads `count` bits from `at` on, unless they are cached, and returns the offset of the first. Whole warps call
    // this.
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

    __device__ unsigned bits(int place, int count) const { return BitStream{words}.bits(place, count); }

private:
    static constexpr int SPARE = 8;  // words, for the flag of a group that starts just before an end
    const BitStream stream;
    const int64 last;
    unsigned* const words;
    int64 first = -WORDS;
};

// Finds where each group starts. A warp takes one frame. Groups are alike up to the next set flag, so lane n tries the
// place of the n-th such group, and the warp moves on past the first lane that finds something else.
extern "C" __global__ void find_groups(Packed packed, GroupStart* groups, int* counts, int* faults) {
    if (threadIdx.x >= WARP) return;
    const int frame = blockIdx.y;
    const Header header = packed.headers[frame];
    const int full_bits = header.full_bits();
    const int64 end = 8 * header.stop;
    groups += int64(frame) * packed.atoms;
    __shared__ unsigned words[StreamCache::WORDS];
    StreamCache cache(packed.stream, end, words);

    int64 at = 8 * header.first, step_bits = header.step_bits;
    int atom = 0, run = 0, count = 0, fault = packed.units[frame] == 0 ? BAD_HEADER : NO_FAULT;
    while (atom < packed.atoms && !fault) {
        const bool valid_step = packed.min_step_bits <= step_bits && step_bits < packed.radix_count;
        const int step = valid_step ? step_bits : 0, own_atom = atom + lane() * (run + 1);
        const int stride = full_bits + 1 + run * step, place = cache.cover(at, WARP * stride) + lane() * stride;
        const int64 own_at = at + lane() * stride;
        const int flag_and_code = cache.bits(place + full_bits, 6), flag = flag_and_code >> 5,
                  code = flag_and_code & 31;
        const int own_run = flag ? code / 3 : run, flag_bits = 1 + 5 * flag, next_atom = own_atom + own_run + 1;
        const int own_fault = own_at >= end               ? BAD_LENGTH
                              : next_atom > packed.atoms ? BAD_RUN
                              : own_run && !valid_step        ? BAD_STEP
                                                         : NO_FAULT;

        const bool differs = flag || own_fault || next_atom == packed.atoms || lane() == WARP - 1;
        const int last = __ffs(__ballot_sync(ALL_LANES, differs)) - 1;
        const auto from_last_lane = [=](auto value) { return __shfl_sync(ALL_LANES, value, last); };
        fault = from_last_lane(own_fault);
        const int valid_groups = last + !fault;
        using Byte = unsigned char;
        if (lane() < valid_groups) {
            groups[count + lane()] = {own_at, own_atom, Byte(own_run), Byte(step), Byte(flag_bits)};
        }
        count += valid_groups;
        at = from_last_lane(own_at + full_bits + flag_bits + own_run * step);
        atom = from_last_lane(next_atom);
        run = from_last_lane(own_run);
        step_bits += from_last_lane(flag * (code % 3 - 1));
    }
    if (lane() == 0) {
        counts[frame] = count;
        faults[frame] = fault ? fault : end - 8 < at && at <= end ? NO_FAULT : BAD_LENGTH;
    }
}

// The most atoms in a group: the first, and the longest run that five bits can ask for.
constexpr int MAX_GROUP = 1 + 31 / 3;

// Decodes the groups, with a thread for a few. Only the groups before a frame's first fault were recorded, so a fault
// that is found here lies earlier in the frame, and overwrites that one.
extern "C" __global__ void unpack_groups(Packed packed, const GroupStart* groups, const int* counts, int* faults,
                                         Vec* out) {
    // A warp's atoms pass through shared memory, so that neighbouring lanes write neighbouring numbers.
    __shared__ Vec stages[THREADS * MAX_GROUP];
    Vec* stage = stages + (threadIdx.x - lane()) * MAX_GROUP;
    const int frame = blockIdx.y, count = counts[frame];
    const int64 before = int64(frame) * packed.atoms;
    const Header header = packed.headers[frame];
    const int full_bits = header.full_bits();
    const Radix of_y(header.sizes.y), of_z(header.sizes.z);
    const float unit = packed.units[frame];

    for (int first = thread_in_frame() - lane(); first < count; first += gridDim.x * blockDim.x) {
        const GroupStart group = groups[before + min(first + lane(), count - 1)];
        const int first_atom = uniform(group.atom), half = packed.radix[group.step_bits] / 2;
        const Radix of_step(max(packed.radix[group.step_bits], 1));
        const BitStream stream = {packed.stream.words + (group.at >> 5)};
        int at = group.at & 31;
        Digits place =
            header.stored_separately() ? header.read_separately(stream, at) : stream.digits(at, full_bits, of_y, of_z);
        at += full_bits + group.flag_bits;
        for (int member = 0; member <= group.run; member++) {
            if (member) {
                place += stream.digits(at, group.step_bits, of_step, of_step) - Digits{half, half, half};
                at += group.step_bits;
            }
            if (!header.contains(place)) faults[frame] = OUT_OF_BOUNDS;
            // The first two atoms of a run trade places.
            const int atom = group.atom + (group.run && member < 2 ? 1 - member : member);
            if (first + lane() < count) stage[atom - first_atom] = (place + header.low).as<float>() * unit;
        }
        __syncwarp();
        const int numbers = 3 * (__shfl_sync(ALL_LANES, group.atom + group.run + 1, WARP - 1) - first_atom);
        float* target = &out[before + first_atom].x;
        for (int number = lane(); number < numbers; number += WARP) target[number] = (&stage->x)[number];
        __syncwarp();
    }
}
