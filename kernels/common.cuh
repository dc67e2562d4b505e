// Types and warp-level helpers that open every translation unit.
//
// The launcher reads signatures from the source, so kernel parameters and the structs passed to them keep to one
// declarator each and to the scalar types bool, u8, int, u32, i64, u64, f16, float and double.

using u8 = unsigned char;
using u32 = unsigned int;
using i64 = long long;
using u64 = unsigned long long;
using f16 = unsigned short;  // the bits of a half-precision number

constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffffu;

__device__ inline double infinity() { return __longlong_as_double(0x7ff0000000000000LL); }
__device__ inline int lane_id() { return threadIdx.x % WARP; }
__device__ inline int warp_id() { return threadIdx.x / WARP; }
__device__ inline i64 thread_in_grid() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline i64 warp_in_grid() { return thread_in_grid() / WARP; }

// Pair (i, j) of n items, with i < j, is at condensed_start(n, i) + j in a condensed vector.
__device__ inline i64 condensed_start(i64 n, i64 i) { return i * (2 * n - i - 3) / 2 - 1; }
