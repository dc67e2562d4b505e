// The view of clusters as sets of points. Follows the same code as centres.cuh.
//
// A sum over pairs is always taken in one order for the same arguments, but its last bits depend on which cluster
// comes first and on the kernel. A maximum is exact.
#include "panels.cuh"
#include "values.cuh"

struct Settling;
using View = Settling;

namespace points {
#include "centres.cuh"
}
using points::Centres;

struct Members {
  Centres table;
  bool farthest;
  const int* order;
  const int* first;
  const int* count;
  const double* weights;
  const int* profiled;
  const double* profiles;
  const double* slot_spread;
  const double* slot_divisor;
  int profiles_width;
  int warp_pairs;
  int chore_tiles;
};

template <class T> __device__ inline T fold(const Members& view, T total, T value) {
  return view.farthest ? fmax(total, value) : plus(total, value);
}

template <class T = double> __device__ inline T weight_of(const Members& view, int point) {
  if (view.farthest) return 1;
  return sizeof(T) == sizeof(double) ? (T)view.weights[point] : (T)__double2float_rd(view.weights[point]);
}

// Called by a whole warp. Every lane gets the same bits.
__device__ inline double fold_lanes(const Members& view, double total) {
  for (int step = WARP / 2; step; step /= 2) total = fold(view, total, __shfl_xor_sync(ALL_LANES, total, step));
  return total;
}

// The distance between two slots, from the fold over their pairs of points.
__device__ inline double from_total(const Members& view, int i, int j, double total) {
  if (!view.slot_spread) return total;
  return weighed(total, view.slot_spread[i], view.slot_spread[j], view.slot_divisor[i], view.slot_divisor[j]);
}

__device__ inline bool has_profile(const Members& view, int slot) { return view.profiled[slot] >= 0; }

// Of two slots, at least one with a profile: the one whose points are looked up in the other's profile.
__device__ inline int visited(const Members& view, int i, int j) {
  if (!has_profile(view, i) || !has_profile(view, j)) return has_profile(view, i) ? j : i;
  return view.count[i] == view.count[j] ? max(i, j) : view.count[i] < view.count[j] ? i : j;
}

// Called by a whole warp: the distance between two slots, at least one with a profile.
__device__ inline double through_profile(const Members& view, int i, int j) {
  int slot = visited(view, i, j);
  const double* profile = view.profiles + (i64)view.profiled[slot == i ? j : i] * view.profiles_width;
  const int* members = view.order + view.first[slot];
  double total = 0.0;
#pragma unroll 4
  for (int t = lane_id(); t < view.count[slot]; t += WARP)
    total = fold(view, total, weight_of(view, members[t]) * profile[members[t]]);
  return fold_lanes(view, total);
}
