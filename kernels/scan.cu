// The exhaustive search by tiles. Follows `using Source`, which is any view or a screen's rounded centres, and
// `using Value`, which is what its tiles hold.
#include "lists.cuh"
#include "values.cuh"

// Block (x, y) ranks tile x of `rows` against every gridDim.y-th tile of `targets`, so that a few rows still fill the
// device. The list for rows[i] goes to row i * gridDim.y + y of `partial`. `groups` may be null.
extern "C" __global__ void __launch_bounds__(TILE_THREADS, TILE_BLOCKS)
scan(Source source, int exponent, const int* rows, int row_count, const int* targets, int target_count,
     const int* groups, Lists partial) {
  int top = blockIdx.x * TILE, k = partial.ids_width;
  Span own = span_from(rows, row_count, top);
  Entry entries[WARP_ROWS];  // this lane's entry in the list of each of the warp's rows
#pragma unroll
  for (int r = 0; r < WARP_ROWS; r++) entries[r] = {infinity(), NOBODY};

  for (int left = blockIdx.y * TILE; left < target_count; left += gridDim.y * TILE) {
    Span others = span_from(targets, target_count, left);
    TileOf<Value> tile;
    measure_tile(source, own, others, tile);
    u32 keys[LANE_COLUMNS];
#pragma unroll
    for (int c = 0; c < LANE_COLUMNS; c++) keys[c] = partial.keys[others[tile_column(c)]];
#pragma unroll
    for (int r = 0; r < WARP_ROWS; r++) {
      if (tile_row(r) >= own.count) break;
      Ranking<Entry> ranking = ranking_of(entries[r], k);
#pragma unroll
      for (int c = 0; c < LANE_COLUMNS; c++) {
        Entry candidate = {rank_of(tile[r][c], exponent, keys[c]), others[tile_column(c)]};
        // Few candidates pass the first test, so the groups are seldom read.
        bool valid = precedes(candidate, ranking.last) && tile_column(c) < others.count &&
                     !together(groups, own[tile_row(r)], candidate.id);
        if (valid && partial.floors)
          candidate.low =
              ranked(raised(partial, own[tile_row(r)], candidate.id, widened(tile[r][c], exponent)), keys[c]);
        offer(ranking, k, candidate, valid);
      }
      entries[r] = ranking.own;
    }
  }

#pragma unroll
  for (int r = 0; r < WARP_ROWS; r++)
    if (tile_row(r) < own.count)
      store_entry(partial, (i64)(top + tile_row(r)) * gridDim.y + blockIdx.y, lane_id(), entries[r]);
}
