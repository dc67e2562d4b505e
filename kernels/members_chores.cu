// Measuring the large candidates of lists ahead of settle.cu. Follows settling.cuh.
#include "request.cuh"

// One warp for each row of the request. chores (rows, k) gets the chores of each entry that settling may measure, and
// work (rows,) a bound on the steps that the settling warp then takes, each a distance for every lane. The two cells
// of `totals` grow by their sums.
extern "C" __global__ void __launch_bounds__(128)
count_chores(Members view, Lists lists, Request request, i64* chores, i64* work, i64* totals) {
  i64 i = warp_in_grid();
  if (i >= request.rows_width) return;
  int row = request.rows[i], k = lists.ids_width, other = candidate_of(request, lists, row, load_entry(lists, row));
  i64 own = 0, pairs = 0;
  if (other != NOBODY && is_requested(request, lists, row)) {
    own = chores_of(view, row, other);
    if (has_profile(view, row) || has_profile(view, other)) pairs = view.count[visited(view, row, other)];
    else pairs = own ? own : view.count[row] * view.count[other];
  }
  if (lane_id() < k) chores[i * k + lane_id()] = own;
  i64 steps = (pairs + WARP - 1) / WARP;
  for (int step = WARP / 2; step; step /= 2) steps += __shfl_xor_sync(ALL_LANES, steps, step);
  if (lane_id() == 0) work[i] = steps;
  if (own) atomicAdd((u64*)totals, own);
  if (lane_id() == 0 && steps) atomicAdd((u64*)totals + 1, steps);
}

// Called by a whole warp: the first lane whose `candidate` is one, or -1.
__device__ inline int lowest_lane(int candidate) { return __ffs(__ballot_sync(ALL_LANES, candidate != NOBODY)) - 1; }

// One warp for each row of the request. If any of the row's candidates has chores, `bests` gets the rank of its lowest
// one, whose own chores are done.
extern "C" __global__ void __launch_bounds__(128, 4)
rank_lowest(Settling settling, Lists lists, Request request, double* bests) {
  if (warp_in_grid() >= request.rows_width) return;
  int row = request.rows[warp_in_grid()];
  Entry entry = load_entry(lists, row);
  int other = candidate_of(request, lists, row, entry);
  bool has_chores = other != NOBODY && is_requested(request, lists, row) && chores_of(settling.members, row, other);
  if (!__any_sync(ALL_LANES, has_chores)) return;
  bool lowest = lane_id() == lowest_lane(other);
  double distance = measure(settling, row, other, lowest);
  if (lowest) bests[warp_in_grid()] = low_after(settling, entry.low, distance, lists.keys[other]);
}

// Called by a whole block: folds this thread's pairs of a tile into its `total`.
template <class T>
__device__ __forceinline__ T fold_tile(const Members& view, Span down, Span across, const TileOf<T>& tile, T total) {
#pragma unroll
  for (int c = 0; c < LANE_COLUMNS; c++) {
    T column = 0;
#pragma unroll
    for (int r = 0; r < WARP_ROWS; r++)
      if (tile_row(r) < down.count) column = fold(view, column, times(weight_of<T>(view, down[tile_row(r)]), tile[r][c]));
    if (tile_column(c) < across.count) total = fold(view, total, times(weight_of<T>(view, across[tile_column(c)]), column));
  }
  return total;
}

// Called by a whole block: this thread's `total`, with one more tile. `low` is a bound on it, from a screen.
__device__ __forceinline__ double add_tile(const Settling& settling, Span down, Span across, double total, float& low) {
  const Members& view = settling.members;
#ifdef SCREENED
  if (settling.bounding || view.farthest) {
    TileOf<float> lows, highs;
    bound_tile(settling.rounded, down, across, [&](int r, int c, Bounds bounds) {
      lows[r][c] = bounds.low, highs[r][c] = bounds.high;
    });
    low = fold_tile(view, down, across, lows, low);
    if (settling.bounding) return widened(low, settling.exponent);
    low = greatest(low);
    u32 waiting = 0;
#pragma unroll
    for (int at = 0; at < WARP_ROWS * LANE_COLUMNS; at++) {
      int r = at / LANE_COLUMNS, c = at % LANE_COLUMNS;
      waiting |= (u32)(highs[r][c] >= low && tile_row(r) < down.count && tile_column(c) < across.count) << at;
    }
    for (; waiting; waiting &= waiting - 1) {
      int at = __ffs(waiting) - 1;
      total = fmax(total, between(view.table, down[tile_row(at / LANE_COLUMNS)], across[tile_column(at % LANE_COLUMNS)]));
    }
    return total;
  }
#endif
  Tile tile;
  measure_tile(view.table, down, across, tile);
  return fold_tile(view, down, across, tile, total);
}

// The position in `chore_ends` of the entry that a chore belongs to.
__device__ inline i64 entry_of(const Settling& settling, i64 entries, i64 chore) {
  i64 low = 0;
  for (i64 high = entries - 1; low < high;) {
    i64 middle = (low + high) / 2;
    if (settling.chore_ends[middle] > chore) high = middle;
    else low = middle + 1;
  }
  return low;
}

// Block b does chore first + b, and writes its results, if settling will use them. Without `bests` that is if it
// belongs to the row's lowest candidate, and with them if it belongs to a rival that the lowest does not rule out.
// A rival's maximum is given up as soon as it has lost, so its results may be only a lower bound.
extern "C" __global__ void __launch_bounds__(TILE_THREADS, 1)
do_chores(Settling settling, Lists lists, Request request, i64 first, const double* bests) {
  const Members& view = settling.members;
  int k = lists.ids_width;
  i64 chore = first + blockIdx.x, entry = entry_of(settling, (i64)request.rows_width * k, chore);
  int row = request.rows[entry / k], lane = entry % k;
  int candidate = candidate_of(request, lists, row, load_entry(lists, row));
  int other = __shfl_sync(ALL_LANES, candidate, lane);
  double best = bests ? bests[entry / k] : infinity();
  bool lowest = lane == lowest_lane(candidate);
  bool rival = !lowest && (request.exact || lists.low[(i64)row * k + lane] <= best);
  if (!(bests ? rival : lowest)) return;
  i64 start = (chore - settling.chore_ends[entry] + chores_of(view, row, other)) * view.chore_tiles;
  int top = start / tiles_of(view, other) * TILE, left = start % tiles_of(view, other) * TILE;
  double total = 0.0;
  float low = 0.0f;
  for (int done = 0; done < view.chore_tiles && top < view.count[row]; done++) {
    Span down = span_from(view.order + view.first[row], view.count[row], top);
    Span across = span_from(view.order + view.first[other], view.count[other], left);
    total = add_tile(settling, down, across, total, low);
    if (view.farthest && __syncthreads_or(total >= level_ceiling(best))) break;
    left += TILE;
    if (left >= view.count[other]) left = 0, top += TILE;
  }
  total = fold_lanes(view, total);
  if (lane_id() == 0) settling.results[chore * CHORE_RESULTS + warp_id()] = total;
}
