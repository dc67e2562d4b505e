// The view that settle.cu takes of clusters of points. Follows the code of a `Members` view and, if SCREENED is
// defined, that of a single-precision screen_tile.cuh.
#include "rounded.cuh"

// Settling measures two clusters with one warp if they make at most `warp_pairs` pairs. A larger pair is cut into
// *chores* of up to `chore_tiles` tiles, which whole blocks have done beforehand.
constexpr int CHORE_RESULTS = 8;  // one for each warp of the block
static_assert(CHORE_RESULTS * WARP == TILE_THREADS);

struct Settling {
  Members members;
  const i64* chore_ends;  // (rows, k): how many chores there are up to and including each entry of the lists
  double* results;        // (chores, CHORE_RESULTS)
  Rounded rounded;        // if SCREENED
  int exponent;           // of its bounds
  bool bounding;          // to give lower bounds from it, and no distances
  int chore_ends_width;
};

__device__ inline i64 tiles_of(const Members& view, int slot) { return (view.count[slot] + TILE - 1) / TILE; }

__device__ inline i64 chores_of(const Members& view, int i, int j) {
  if (has_profile(view, i) || has_profile(view, j) || (i64)view.count[i] * view.count[j] <= view.warp_pairs) return 0;
  return (tiles_of(view, i) * tiles_of(view, j) + view.chore_tiles - 1) / view.chore_tiles;
}

__device__ inline bool gives_bounds(const Settling& settling) { return settling.bounding; }

// Called by a whole warp: visit(p, q, exists) for each pair of two clusters' points, WARP pairs at a time.
template <class Visit> __device__ inline void for_each_pair(const Members& view, int i, int j, Visit visit) {
  int width = view.count[j], pairs = view.count[i] * width;
  for (int first = 0; first < pairs; first += WARP) {
    int at = min(first + lane_id(), pairs - 1);
    visit(view.order[view.first[i] + at / width], view.order[view.first[j] + at % width], first + lane_id() < pairs);
  }
}

#ifdef SCREENED
// Called by a whole warp: the greatest of the lanes' values.
__device__ inline float greatest(float value) {
  for (int step = WARP / 2; step; step /= 2) value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, step));
  return value;
}
#endif

// Called by a whole warp: this lane's part of the fold over two clusters' pairs of points.
__device__ inline double fold_pairs(const Settling& settling, int i, int j) {
  const Members& view = settling.members;
  double total = 0.0;
#ifdef SCREENED
  if (settling.bounding || view.farthest) {
    float low = 0.0f;
    for_each_pair(view, i, j, [&](int p, int q, bool exists) {
      Bounds bounds = bound_pair(settling.rounded, p, q);
      if (exists) low = fold(view, low, times(times(weight_of<float>(view, p), weight_of<float>(view, q)), bounds.low));
      if (settling.bounding) return;
      low = greatest(low);
      if (exists && bounds.high >= low) total = fmax(total, between(view.table, p, q));
    });
    return settling.bounding ? widened(low, settling.exponent) : total;
  }
#endif
  for_each_pair(view, i, j, [&](int p, int q, bool exists) {
    if (exists) total = fold(view, total, weight_of(view, p) * weight_of(view, q) * between(view.table, p, q));
  });
  return total;
}

// As view.cuh describes, for the warp of settle.cu: lane t holds entry t of the list of the warp's row.
__device__ inline double measure(const Settling& settling, int row, int slot, bool wanted) {
  const Members& view = settling.members;
  double own = 0.0;
  for (u32 waiting = __ballot_sync(ALL_LANES, wanted); waiting; waiting &= waiting - 1) {
    int lane = __ffs(waiting) - 1, other = __shfl_sync(ALL_LANES, slot, lane);
    double total = 0.0;
    if (has_profile(view, row) || has_profile(view, other)) {
      total = through_profile(view, row, other) * (settling.bounding ? BELOW_RANK : 1.0);
    } else if (i64 chores = chores_of(view, row, other)) {
      i64 end = settling.chore_ends[warp_in_grid() * settling.chore_ends_width + lane];
      for (i64 at = (end - chores) * CHORE_RESULTS + lane_id(); at < end * CHORE_RESULTS; at += WARP)
        total = fold(view, total, settling.results[at]);
      total = fold_lanes(view, total);
    } else {
      total = fold_lanes(view, fold_pairs(settling, row, other));
    }
    if (lane == lane_id()) own = from_total(view, row, other, total);
  }
  return own;
}
