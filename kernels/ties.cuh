// The tie rule's levels and ranks, as gpuclust/core/ties.py defines them.

constexpr int SPARE_BITS = 18;
constexpr int KEY_SHIFT = 32 - SPARE_BITS;
constexpr i64 LEVEL = 1 << SPARE_BITS;
constexpr double BELOW_RANK = 1 - 0x1p-32;

// The bits of the lowest value on a distance's level.
__device__ inline i64 level_of(double distance) {
  return ((max(__double_as_longlong(distance), LEVEL) + LEVEL / 2) & -LEVEL) - LEVEL / 2;
}

__device__ inline double ranked(double distance, u32 key) {
  return distance < infinity() ? __longlong_as_double(level_of(distance) + (key >> KEY_SHIFT)) : infinity();
}

__device__ inline double level_floor(double distance) { return ranked(distance, 0); }

__device__ inline double level_ceiling(double distance) {
  return __longlong_as_double(min(level_of(distance) + LEVEL, __double_as_longlong(infinity())));
}

__device__ inline u32 least_key(double rank) {
  return max(__double_as_longlong(rank) - level_of(rank), 0LL) << KEY_SHIFT;
}

__device__ inline u64 pair_key(u32 a, u32 b) { return (u64)min(a, b) << 32 | max(a, b); }
