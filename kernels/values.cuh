// What a tile holds for a pair: its distance as a double, or a lower bound on it as a float, in units of 2^exponent.
#include "ties.cuh"

__device__ inline double widened(double distance, int) { return distance; }

// Moving the bits spares the float64 units, which most cards have few of.
__device__ inline double widened(float bound, int exponent) {
  int high = (__float_as_int(bound) >> 3) + (1023 - 127 + exponent) * (1 << 20);
  return __hiloint2double(bound > 0 ? max(high, 0) : 0, 0);
}

// A screen's bounds are bounds on ranks too.
__device__ inline double rank_of(double distance, int, u32 key) { return ranked(distance, key); }
__device__ inline double rank_of(float bound, int exponent, u32) { return widened(bound, exponent); }

__device__ inline void set_value(double& value, double distance, int) { value = distance; }

__device__ inline void set_value(float& value, double distance, int exponent) {
  value = __double2float_rd(ldexp(distance * BELOW_RANK, -exponent));
}

// Bounds are rounded down, so they stay bounds.
__device__ inline double plus(double a, double b) { return a + b; }
__device__ inline float plus(float a, float b) { return __fadd_rd(a, b); }
__device__ inline double times(double a, double b) { return a * b; }
__device__ inline float times(float a, float b) { return __fmul_rd(a, b); }
