// The exhaustive float64 search, for any view.
#include "lists.cuh"

// Block (x, y) ranks tile x of `rows` against every gridDim.y-th tile of `targets`, so that a few rows still fill the
// device. The list for rows[i] goes to row i * gridDim.y + y of `partial`. `groups` (by slot) and `ceilings` (by
// position in `rows`) may be null.
extern "C" __global__ void __launch_bounds__(TILE_THREADS, TILE_BLOCKS)
scan(View view, const int* rows, int row_count, const int* targets, int target_count, const int* groups,
     const double* ceilings, Lists partial) {
  int top = blockIdx.x * TILE;
  Span own = span_from(rows, row_count, top);
  Ranking rankings[WARP_ROWS];
  int own_groups[WARP_ROWS];  // without groups, each slot is its own
#pragma unroll
  for (int r = 0; r < WARP_ROWS; r++) {
    rankings[r] = empty_ranking(ceilings ? ceilings[min(top + tile_row(r), row_count - 1)] : infinity());
    own_groups[r] = groups ? groups[own[tile_row(r)]] : own[tile_row(r)];
  }

  for (int left = blockIdx.y * TILE; left < target_count; left += gridDim.y * TILE) {
    Span others = span_from(targets, target_count, left);
    Tile tile;
    measure_tile(view, own, others, tile);
#pragma unroll
    for (int c = 0; c < LANE_COLUMNS; c++) {
      int target = others[tile_column(c)], group = groups ? groups[target] : target;
      bool exists = tile_column(c) < others.count;
#pragma unroll
      for (int r = 0; r < WARP_ROWS; r++)
        if (tile_row(r) < own.count)
          offer(rankings[r], partial.ids_width, {tile[r][c], target}, exists && group != own_groups[r]);
    }
  }

#pragma unroll
  for (int r = 0; r < WARP_ROWS; r++)
    if (tile_row(r) < own.count)
      store_entry(partial, (i64)(top + tile_row(r)) * gridDim.y + blockIdx.y, lane_id(), rankings[r].own);
}
