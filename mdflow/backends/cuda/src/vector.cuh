// The number types and three-vectors that every kernel uses.
//
// Names in capitals that no file defines are *options*: macros that source.py puts before the text. THREADS is the size
// of a block, and REAL the working precision. VIRIAL, FORCES and PER_ATOM say which sums are wanted.

#include "warp.cuh"

using real = REAL;
using int64 = long long;
using uint64 = unsigned long long;

inline constexpr real PI = real(3.14159265358979323846);

template <class T>
struct Vector {
    T x, y, z;

    template <class Other>
    __device__ Vector<Other> as() const { return {Other(x), Other(y), Other(z)}; }

    __device__ Vector operator+(Vector v) const { return {x + v.x, y + v.y, z + v.z}; }
    __device__ Vector operator-(Vector v) const { return {x - v.x, y - v.y, z - v.z}; }
    __device__ Vector operator-() const { return {-x, -y, -z}; }
    __device__ Vector operator*(T factor) const { return {x * factor, y * factor, z * factor}; }
    __device__ void operator+=(Vector v) { *this = *this + v; }
};

using Vec = Vector<real>;
using DoubleVec = Vector<double>;

template <class T>
__device__ T dot(Vector<T> u, Vector<T> v) { return u.x * v.x + u.y * v.y + u.z * v.z; }

template <class T>
__device__ Vector<T> cross(Vector<T> u, Vector<T> v) {
    return {u.y * v.z - u.z * v.y, u.z * v.x - u.x * v.z, u.x * v.y - u.y * v.x};
}

// Returns `u * factor + v` in three instructions. The compiler takes more if the same product is added twice.
template <class T>
__device__ Vector<T> multiply_add(Vector<T> u, T factor, Vector<T> v) {
    return {fma(u.x, factor, v.x), fma(u.y, factor, v.y), fma(u.z, factor, v.z)};
}

// Returns the thread's index among those of its frame. In every launch, `blockIdx.y` is the frame.
__device__ inline int thread_in_frame() { return blockIdx.x * blockDim.x + threadIdx.x; }
