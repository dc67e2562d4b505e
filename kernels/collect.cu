// The last step of a search that was split over its targets.
#include "lists.cuh"

// One warp for each of `rows`. Rows i * parts to (i + 1) * parts - 1 of `partial` are lists for rows[i], over disjoint
// targets. Their best entries become its list.
extern "C" __global__ void __launch_bounds__(128)
collect(Lists partial, int parts, const int* rows, int row_count, Lists lists) {
  i64 i = warp_in_grid();
  if (i >= row_count) return;
  int k = lists.ids_width;
  Ranking<Entry> ranking = ranking_of(load_entry(partial, i * parts), k);
  i64 end = (i + 1) * parts * k;
  for (i64 start = (i * parts + 1) * k; start < end; start += WARP) {
    i64 at = min(start + lane_id(), end - 1);
    offer(ranking, k, {partial.low[at], partial.ids[at]}, start + lane_id() < end);
  }
  store_entry(lists, rows[i], lane_id(), ranking.own);
}
