// The working copy of precomputed distances. Follows `using Value = float;` or `using Value = double;`.

__device__ inline double widen(double value) { return value; }

// CuPy compiles with -ftz=true, under which a plain conversion turns subnormal floats into zero.
__device__ inline double widen(float value) {
  int bits = __float_as_int(value);
  return bits >= 0 && bits < 0x00800000 ? bits * 0x1p-149 : (double)value;
}

// Block i turns row i of the source, values[starts[i] + j] for i < j < n, into row i of the condensed vector `out`.
// `divisor` may be null.
extern "C" __global__ void __launch_bounds__(256)
load(const Value* __restrict__ values, const i64* starts, int n, double scale, bool squared,
     const double* __restrict__ divisor, double* __restrict__ out) {
  int i = blockIdx.x;
  i64 from = starts[i], to = condensed_start(n, i);
#pragma unroll 4
  for (int j = i + 1 + threadIdx.x; j < n; j += blockDim.x) {
    double value = widen(values[from + j]);
    value = value > 0 ? value * scale : 0.0;
    if (squared) value *= value;
    out[to + j] = divisor ? value / (divisor[i] + divisor[j]) : value;
  }
}
