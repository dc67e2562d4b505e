// The CUDA C++ built-ins that the kernels use, for g++. No standard header is included, to keep compilation quick.
// A kernel's library holds no other zero-initialised data, so its .bss section is exactly its shared memory.

#define __global__
#define __device__
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))

struct dim3 { unsigned x, y, z; };
struct __align__(8) float2 { float x, y; };
struct __align__(16) float4 { float x, y, z, w; };
struct __align__(16) double2 { double x, y; };

extern "C" {
extern dim3 threadIdx, blockIdx, blockDim, gridDim;
// Waits for the whole block at source line `line`. Then `block_votes` is how many threads passed a true `predicate`.
void meet_block(int line, bool predicate);
extern int block_votes;
// Waits for the lanes of `mask` at source line `line`. Then `lane_values` holds the values that they passed, and
// `lane_votes` the lowest bit of each.
void meet_warp(int line, unsigned mask, unsigned long long value);
extern unsigned long long lane_values[32];
extern unsigned lane_votes;
void let_other_blocks_run();
[[noreturn]] void fault(const char* what, int line);
}

#ifndef SCHEDULER

namespace emulator {

template <class To, class From> inline To bits(From value) {
  static_assert(sizeof(From) <= 8 && sizeof(To) <= 8, "a register holds at most 8 bytes");
  To result{};
  __builtin_memcpy(&result, &value, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return result;
}

enum Shuffle { INDEX, XOR, UP, DOWN };

template <Shuffle KIND, class T>
__forceinline__ T shuffle(int line, unsigned mask, T value, int operand, int width = 32) {
  static_assert(!__is_class(T), "only scalars can be shuffled");
  int lane = threadIdx.x % 32, first = lane / width * width;
  int from = KIND == INDEX ? first + (operand & (width - 1))
             : KIND == XOR ? lane ^ operand
             : KIND == UP  ? lane - operand
                           : lane + operand;
  if (from >= first + width || (KIND == UP && from < first)) from = lane;
  if (!(mask >> from & 1)) fault("a shuffle reads a lane outside its mask", line);
  meet_warp(line, mask, bits<unsigned long long>(value));
  return bits<T>(lane_values[from]);
}

__forceinline__ unsigned ballot(int line, unsigned mask, bool predicate) {
  meet_warp(line, mask, predicate);
  return lane_votes & mask;
}

inline void sync_warp(int line, unsigned mask = ~0u) { meet_warp(line, mask, 0); }

template <unsigned long... I> struct Indices {};

// Calls a kernel with arguments given as an array of addresses, as the CUDA driver does.
template <class... Parameters, unsigned long... I>
inline void call(void (*kernel)(Parameters...), void** arguments, Indices<I...>) {
  kernel(*static_cast<Parameters*>(arguments[I])...);
}

template <class... Parameters> inline void call(void (*kernel)(Parameters...), void** arguments) {
  call(kernel, arguments, Indices<__integer_pack(sizeof...(Parameters))...>{});
}

template <class... Parameters> inline int widths(void (*)(Parameters...), int* out) {
  int count = 0;
  ((out[count++] = sizeof(Parameters)), ...);
  return count;
}

}  // namespace emulator

#define EXPORTED extern "C" __attribute__((visibility("default")))
#define EXPORT_KERNEL(name)                                                        \
  EXPORTED void run_##name(void** arguments) { emulator::call(name, arguments); } \
  EXPORTED int widths_##name(int* out) { return emulator::widths(name, out); }

extern char __bss_start[] __attribute__((visibility("hidden"))), _end[] __attribute__((visibility("hidden")));
EXPORTED char* shared_begin() { return __bss_start; }
EXPORTED char* shared_end() { return _end; }

#define __syncthreads() meet_block(__LINE__, false)
#define __syncthreads_count(predicate) (meet_block(__LINE__, predicate), int(block_votes))
#define __syncthreads_or(predicate) (__syncthreads_count(predicate) != 0)
#define __syncthreads_and(predicate) (__syncthreads_count(!(predicate)) == 0)
#define __syncwarp(...) emulator::sync_warp(__LINE__ __VA_OPT__(, ) __VA_ARGS__)
#define __shfl_sync(...) emulator::shuffle<emulator::INDEX>(__LINE__, __VA_ARGS__)
#define __shfl_xor_sync(...) emulator::shuffle<emulator::XOR>(__LINE__, __VA_ARGS__)
#define __shfl_up_sync(...) emulator::shuffle<emulator::UP>(__LINE__, __VA_ARGS__)
#define __shfl_down_sync(...) emulator::shuffle<emulator::DOWN>(__LINE__, __VA_ARGS__)
#define __ballot_sync(mask, predicate) emulator::ballot(__LINE__, mask, predicate)
#define __any_sync(mask, predicate) (emulator::ballot(__LINE__, mask, predicate) != 0)
#define __all_sync(mask, predicate) (emulator::ballot(__LINE__, mask, !(predicate)) == 0)

inline void __threadfence() {}
inline void __nanosleep(unsigned) { let_other_blocks_run(); }

template <class T> inline T min(T a, T b) { return b < a ? b : a; }
template <class T> inline T max(T a, T b) { return a < b ? b : a; }

// Atomics exist for integers alone: a floating-point sum would depend on the order of arrival.
#define ATOMIC(name, updated)                              \
  template <class T> inline T name(T* address, T value) { \
    static_assert(T(0.5) == T(0), "integers only");        \
    T old = *address;                                      \
    *address = updated;                                    \
    return old;                                            \
  }
ATOMIC(atomicAdd, old + value)
ATOMIC(atomicMin, min(old, value))
ATOMIC(atomicMax, max(old, value))
ATOMIC(atomicOr, old | value)
ATOMIC(atomicExch, value)
template <class T> inline T atomicCAS(T* address, T expected, T value) {
  return *address == expected ? atomicExch(address, value) : *address;
}

inline int __popc(unsigned value) { return __builtin_popcount(value); }
inline int __popcll(unsigned long long value) { return __builtin_popcountll(value); }
inline int __ffs(int value) { return __builtin_ffs(value); }
inline int __clz(int value) { return value ? __builtin_clz(value) : 32; }
inline int __clzll(long long value) { return value ? __builtin_clzll(value) : 64; }
inline double __longlong_as_double(long long value) { return emulator::bits<double>(value); }
inline long long __double_as_longlong(double value) { return emulator::bits<long long>(value); }
inline float __int_as_float(int value) { return emulator::bits<float>(value); }
inline float __uint_as_float(unsigned value) { return emulator::bits<float>(value); }
inline int __float_as_int(float value) { return emulator::bits<int>(value); }
inline unsigned __float_as_uint(float value) { return emulator::bits<unsigned>(value); }

#define UNARY(name)                                             \
  inline double name(double x) { return __builtin_##name(x); } \
  inline float name##f(float x) { return __builtin_##name##f(x); }
#define BINARY(name)                                                         \
  inline double name(double x, double y) { return __builtin_##name(x, y); } \
  inline float name##f(float x, float y) { return __builtin_##name##f(x, y); }
UNARY(fabs) UNARY(sqrt) UNARY(exp) UNARY(log) UNARY(log2) UNARY(log1p) UNARY(floor) UNARY(ceil)
UNARY(sin) UNARY(cos) UNARY(asin) UNARY(acos)
BINARY(fmin) BINARY(fmax) BINARY(pow) BINARY(atan2) BINARY(nextafter)
inline double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
inline float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
inline bool isnan(double x) { return x != x; }

#endif
