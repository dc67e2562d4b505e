// Rounding centres for a screen of Euclidean distances, or of their squares. Follows the code of a `Centres` view.
#include "interval.cuh"
#include "rounded.cuh"

struct Frame {
  const double* origin;
  double scale;       // a power of two for coordinates
  double heaviest;    // a power of two that no divisor exceeds
  double largest;     // to which scaled coordinates are clamped
  double negligible;  // a length that covers all that underflows
  int precision;
};

constexpr double SMALLEST_HALF = 0x1p-14;
constexpr double SMALLEST_SINGLE = 0x1p-60;
constexpr double LARGEST_BYTE = 127;
constexpr double LARGEST_SPREAD = 0x1p50;  // with the next, this keeps every score finite
constexpr double LEAST_DIVISOR = 0x1p-60;
constexpr double UNDERFLOW = 0x1p-60;

// A nearby number that is zero or normal in half precision.
__device__ inline float near_half(double x) {
  return fabs(x) < SMALLEST_HALF ? 0.0f : __uint_as_float((__float_as_uint((float)x) + 0x1000u) & ~0x1fffu);
}

__device__ inline f16 half_bits(float x) {
  u32 bits = __float_as_uint(x);
  return x == 0 ? 0u : (bits >> 16 & 0x8000u) | (((bits & 0x7fffffffu) >> 13) - ((127 - 15) << 10));
}

// Writes a number near x to column k of a row, and returns it.
__device__ inline double put(u32* row, int k, int precision, double x, double step, double per_step) {
  if (precision == SINGLE) return ((float*)row)[k] = fabs(x) < SMALLEST_SINGLE ? 0.0f : (float)x;
  if (precision == INTEGER) return step * (((signed char*)row)[k] = __double2int_rn(x * per_step));
  ((f16*)row)[k] = half_bits(near_half(x));
  return near_half(x);
}

// Called by a whole warp: the greatest of the lanes' values, or their sum.
__device__ inline double over_lanes(double value, bool greatest) {
  for (int step = WARP / 2; step; step /= 2) {
    double other = __shfl_xor_sync(ALL_LANES, value, step);
    value = greatest ? fmax(value, other) : value + other;
  }
  return value;
}

// One warp for each of `slots`, or if that is null for each slot below `count`. It writes that slot's words and terms.
extern "C" __global__ void __launch_bounds__(128, 4)
round_centres(View view, Frame frame, const int* slots, int count, Rounded out) {
  if (warp_in_grid() >= count) return;
  int slot = slots ? slots[warp_in_grid()] : warp_in_grid();
  auto clamped = [&](double x) { return fmin(fmax(x * frame.scale, -frame.largest), frame.largest); };
  auto interval = [&](int k) {
    Interval centre = locate(view, slot, k, frame.origin[k]);
    return Interval{clamped(centre.low), clamped(centre.high)};
  };
  double extent = 0.0;
  for (int k = lane_id(); k < view.points_width; k += WARP)
    extent = fmax(extent, fmax(-interval(k).low, interval(k).high));
  extent = over_lanes(extent, true);
  double step = __double2float_ru(fmax(extent / LARGEST_BYTE, SMALLEST_SINGLE)), per_step = 1 / step;

  u32* row = out.words + (i64)slot * out.words_width;
  int columns = out.words_width * (frame.precision == INTEGER ? 4 : frame.precision == HALF ? 2 : 1);
  double square = 0.0, errors = 0.0;
  for (int k = lane_id(); k < columns; k += WARP) {
    Interval centre = k < view.points_width ? interval(k) : Interval{};
    double x = put(row, k, frame.precision, 0.5 * (centre.low + centre.high), step, per_step);
    square = fma(x, x, square);
    double off = fmax(centre.high - x, x - centre.low);
    errors = fma(off, off, errors);
  }
  square = over_lanes(square, false);
  errors = over_lanes(errors, false);
  if (lane_id() != 0) return;

  double error = sqrt(errors) * (1 + 0x1p-20) + frame.negligible, eta = shrink((Precision)frame.precision);
  double spread = fmin(spread_of(view, slot) * frame.scale * frame.scale, LARGEST_SPREAD);
  float divisor = __double2float_ru(fmax(divisor_of(view, slot) / frame.heaviest, LEAST_DIVISOR));
  double kept = 0.5 * (square + spread / (1 - eta)), lost = error * error / eta;
  float start = lost - kept + out.slack * (kept + lost) + UNDERFLOW;
  product_terms(out, slot) = {start, divisor, (float)step, (float)square};
  float reach = extent < frame.largest ? error : infinity();
  length_terms(out, slot) = {(float)error, reach, __double2float_rd(spread), divisor};
}
