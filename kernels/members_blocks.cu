// Putting a block of distances between clusters to use: in candidate lists, or in a condensed vector. Follows
// `using Value`, which is what the block holds.
#include "lists.cuh"
#include "values.cuh"

// The distance from rows[i] to targets[j] is block[i * stride + j * target_stride]. Warp i * parts + p offers every
// parts-th run of WARP targets to list (first + i) * parts + p of `partial`. `groups` may be null.
extern "C" __global__ void __launch_bounds__(128)
rank_block(const Value* block, int exponent, const int* rows, int row_count, const int* targets, int target_count,
           i64 stride, i64 target_stride, const int* groups, i64 first, int parts, Lists partial) {
  i64 i = warp_in_grid() / parts, list = first * parts + warp_in_grid();
  if (i >= row_count) return;
  Ranking<Entry> ranking = ranking_of(load_entry(partial, list), partial.ids_width);
  for (int left = warp_in_grid() % parts * WARP; left < target_count; left += parts * WARP) {
    int j = min(left + lane_id(), target_count - 1);
    bool valid = left + lane_id() < target_count && !together(groups, rows[i], targets[j]);
    double rank = rank_of(block[i * stride + j * target_stride], exponent, partial.keys[targets[j]]);
    offer(ranking, partial.ids_width, {rank, targets[j]}, valid);
  }
  store_entry(partial, list, lane_id(), ranking.own);
}

// One thread for each cell of `block` (height, width), whose corner is pair (top, left) of `count` items. The cells
// above the diagonal go to the condensed vector `out`.
extern "C" __global__ void __launch_bounds__(256)
condense_block(const double* block, int height, int width, int top, int left, int count, double* out) {
  i64 i = top + thread_in_grid() / width, j = left + thread_in_grid() % width;
  if (i < top + height && i < j) out[condensed_start(count, i) + j] = block[thread_in_grid()];
}
