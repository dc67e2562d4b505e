// Proving nearest neighbours from candidate lists, for any view.
#include "request.cuh"

// Called by a whole warp: where this lane's entry belongs among those of lanes 0 to k - 1. Padding goes last.
__device__ inline int sorted_position(Entry entry, int k) {
  int position = 0;
  for (int lane = 0; lane < k; lane++) {
    Entry other = entry_of_lane(entry, lane);
    if (other.low != entry.low) position += other.low < entry.low;
    else position += other.id != entry.id ? (u32)other.id < (u32)entry.id : lane < lane_id();
  }
  return position;
}

// Called by a whole warp: the lane with the least (rank, key).
__device__ inline int first_lane(double rank, u32 key) {
  double least = rank;
  for (int step = WARP / 2; step; step /= 2) least = fmin(least, __shfl_xor_sync(ALL_LANES, least, step));
  u64 own = rank == least ? (u64)key * WARP + lane_id() : ~0ULL;
  for (int step = WARP / 2; step; step /= 2) own = min(own, __shfl_xor_sync(ALL_LANES, own, step));
  return own % WARP;
}

// One warp for each row of the request, which rewrites that row's list, `near` and `dist`.
extern "C" __global__ void __launch_bounds__(128, 2 * TILE_BLOCKS) settle(View view, Lists lists, Request request) {
  if (warp_in_grid() >= request.rows_width) return;
  int row = request.rows[warp_in_grid()], k = lists.ids_width;
  if (!__all_sync(ALL_LANES, is_requested(request, lists, row))) return;
  Entry entry = load_entry(lists, row);
  Entry padding = {__shfl_sync(ALL_LANES, entry.low, k - 1), NOBODY};
  entry.id = candidate_of(request, lists, row, entry);
  u32 key = entry.id == NOBODY ? 0 : lists.keys[entry.id];

  // The lowest candidate is measured first, and then together all those that it does not rule out.
  u32 candidates = __ballot_sync(ALL_LANES, entry.id != NOBODY);
  int lowest = __ffs(candidates) - 1;
  double distance = infinity(), best = infinity();
  for (int pass = 0; pass < 2 && candidates; pass++) {
    bool rival = lane_id() != lowest && entry.id != NOBODY && (request.exact || entry.low <= best);
    bool wanted = pass == 0 ? lane_id() == lowest : rival;
    double measured = measure(view, row, entry.id, wanted);
    if (wanted) distance = raised(lists, row, entry.id, measured), entry.low = low_after(view, entry.low, distance, key);
    best = __shfl_sync(ALL_LANES, entry.low, lowest);
  }

  double rank = ranked(distance, key);
  if (lane_id() == first_lane(rank, key) && !gives_bounds(view)) {
    bool proven = rank < (request.exact ? infinity() : padding.low);
    lists.near[row] = proven ? entry.id : NOBODY;
    lists.dist[row] = proven ? distance : padding.low;
  }
  if (request.exact) return;
  if (entry.id == NOBODY || !(entry.low <= padding.low)) entry = padding;
  store_entry(lists, row, sorted_position(entry, k), entry);
}
