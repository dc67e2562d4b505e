// Measuring the large candidates of lists ahead of settle.cu. Follows the code of a `Members` view.
#include "request.cuh"

// One warp for each row of the request. chores (rows, k) gets the chores of each entry that settling may measure, and
// work (rows,) a bound on the steps that the settling warp then takes, each a distance for every lane.
extern "C" __global__ void __launch_bounds__(128)
count_chores(Members view, Lists lists, Request request, i64* chores, i64* work) {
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
}

// Block b does chore first + b, which belongs to entries[b], a position in `chore_ends`, and writes its results.
extern "C" __global__ void __launch_bounds__(TILE_THREADS, 1)
do_chores(Settling settling, Lists lists, const int* rows, const int* parents, i64 first, const i64* entries) {
  const Members& view = settling.members;
  i64 entry = entries[blockIdx.x], chore = first + blockIdx.x;
  int k = lists.ids_width, row = rows[entry / k], other = live_slot(parents, lists.ids[(i64)row * k + entry % k]);
  i64 start = (chore - settling.chore_ends[entry] + chores_of(view, row, other)) * view.chore_tiles;
  int top = start / tiles_of(view, other) * TILE, left = start % tiles_of(view, other) * TILE;
  double total = 0.0;
  for (int done = 0; done < view.chore_tiles && top < view.count[row]; done++) {
    Span down = span_from(view.order + view.first[row], view.count[row], top);
    Span across = span_from(view.order + view.first[other], view.count[other], left);
    Tile tile;
    measure_tile(view.table, down, across, tile);
#pragma unroll
    for (int c = 0; c < LANE_COLUMNS; c++) {
      double column = 0.0;
#pragma unroll
      for (int r = 0; r < WARP_ROWS; r++)
        if (tile_row(r) < down.count) column = fold(view, column, weight_of(view, down[tile_row(r)]) * tile[r][c]);
      if (tile_column(c) < across.count) total = fold(view, total, weight_of(view, across[tile_column(c)]) * column);
    }
    left += TILE;
    if (left >= view.count[other]) left = 0, top += TILE;
  }
  total = fold_lanes(view, total);
  if (lane_id() == 0) settling.results[chore * CHORE_RESULTS + warp_id()] = total;
}
