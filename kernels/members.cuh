// The view of clusters as sets of points. Follows a metric's generated code and `constexpr bool HAS_OFFSETS`.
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

// Settling measures two clusters with one warp if they make at most `warp_pairs` pairs. A larger pair is cut into
// *chores* of up to `chore_tiles` tiles, which whole blocks have done beforehand.
constexpr int CHORE_RESULTS = 8;  // one for each warp of the block
static_assert(CHORE_RESULTS * WARP == TILE_THREADS);

struct Settling {
  Members members;
  const i64* chore_ends;  // (rows, k): how many chores there are up to and including each entry of the lists
  double* results;        // (chores, CHORE_RESULTS)
  int chore_ends_width;
};

__device__ inline i64 tiles_of(const Members& view, int slot) { return (view.count[slot] + TILE - 1) / TILE; }

__device__ inline i64 chores_of(const Members& view, int i, int j) {
  if (has_profile(view, i) || has_profile(view, j) || (i64)view.count[i] * view.count[j] <= view.warp_pairs) return 0;
  return (tiles_of(view, i) * tiles_of(view, j) + view.chore_tiles - 1) / view.chore_tiles;
}

// As view.cuh describes, for the warp of settle.cu: lane t holds entry t of the list of the warp's row.
__device__ inline double measure(const Settling& settling, int row, int slot, bool wanted) {
  const Members& view = settling.members;
  double own = 0.0;
  for (u32 waiting = __ballot_sync(ALL_LANES, wanted); waiting; waiting &= waiting - 1) {
    int lane = __ffs(waiting) - 1, other = __shfl_sync(ALL_LANES, slot, lane);
    double total = 0.0;
    if (has_profile(view, row) || has_profile(view, other)) {
      total = through_profile(view, row, other);
    } else {
      if (i64 chores = chores_of(view, row, other)) {
        i64 end = settling.chore_ends[warp_in_grid() * settling.chore_ends_width + lane];
        for (i64 at = (end - chores) * CHORE_RESULTS + lane_id(); at < end * CHORE_RESULTS; at += WARP)
          total = fold(view, total, settling.results[at]);
      } else {
        for (int at = lane_id(), width = view.count[other]; at < view.count[row] * width; at += WARP) {
          int p = view.order[view.first[row] + at / width], q = view.order[view.first[other] + at % width];
          total = fold(view, total, weight_of(view, p) * weight_of(view, q) * between(view.table, p, q));
        }
      }
      total = fold_lanes(view, total);
    }
    if (lane == lane_id()) own = from_total(view, row, other, total);
  }
  return own;
}
