// Rounding centres to half precision, after the code of a `Centres` view. See docs/internals/gpu-search.md.
#include "interval.cuh"
#include "screen.cuh"

struct Frame {
  const double* origin;
  double scale;     // a power of two for coordinates
  double heaviest;  // a power of two that no divisor exceeds
  double slack;     // gamma: the share of its terms that a score may lose to arithmetic in single precision
};

constexpr double SHRINK = 0x1p-9;  // eta
constexpr double LARGEST_HALF = 0x1p15;
constexpr double SMALLEST_HALF = 0x1p-14;
constexpr double LARGEST_SPREAD = 0x1p50;  // with the next, this keeps every score finite
constexpr double LEAST_DIVISOR = 0x1p-60;
constexpr double UNDERFLOW = 0x1p-60;

__device__ inline double clamped(double x) { return fmin(fmax(x, -LARGEST_HALF), LARGEST_HALF); }

// A nearby number that is zero or normal in half precision.
__device__ inline float rounded(double x) {
  return fabs(x) < SMALLEST_HALF ? 0.0f : __uint_as_float((__float_as_uint((float)x) + 0x1000u) & ~0x1fffu);
}

__device__ inline f16 half_bits(float x) {
  u32 bits = __float_as_uint(x);
  return x == 0 ? 0u : (bits >> 16 & 0x8000u) | (((bits & 0x7fffffffu) >> 13) - ((127 - 15) << 10));
}

// One warp for each of `slots`, which writes that slot's coordinates, start and divisor.
extern "C" __global__ void __launch_bounds__(128)
round_centres(View view, Frame frame, const int* slots, int count, Rounded out) {
  if (warp_in_grid() >= count) return;
  int slot = slots[warp_in_grid()];
  double kept = 0.0, lost = 0.0;
  for (int k = lane_id(); k < view.points_width; k += WARP) {
    Interval centre = locate(view, slot, k, frame.origin[k]);
    double low = clamped(centre.low * frame.scale), high = clamped(centre.high * frame.scale);
    double x = rounded(0.5 * (low + high)), error = fmax(high - x, x - low);
    out.coordinates[(i64)slot * out.coordinates_width + k] = half_bits(x);
    kept = fma(0.5 * x, x, kept);
    lost = fma(error / SHRINK, error, lost);
  }
  for (int step = WARP / 2; step; step /= 2) {
    kept += __shfl_xor_sync(ALL_LANES, kept, step);
    lost += __shfl_xor_sync(ALL_LANES, lost, step);
  }
  if (lane_id() != 0) return;
  constexpr double PER_SCORE = 0.5 / (1 - SHRINK);
  kept += PER_SCORE * fmin(spread_of(view, slot) * frame.scale * frame.scale, LARGEST_SPREAD);
  out.starts[slot] = lost - kept + frame.slack * (kept + lost) + UNDERFLOW;
  out.divisors[slot] = PER_SCORE * (1 + 0x1p-18) * fmax(divisor_of(view, slot) / frame.heaviest, LEAST_DIVISOR);
}
