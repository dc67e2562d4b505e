// Proving nearest neighbours from candidate lists, for any view.
#include "lists.cuh"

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

// One warp for each of `rows`, which rewrites that row's list, `near` and `dist`. `parents` and `groups` may be null.
extern "C" __global__ void __launch_bounds__(128, 4)
settle(View view, Lists lists, const int* rows, int row_count, const int* parents, const int* groups) {
  if (warp_in_grid() >= row_count) return;
  int row = rows[warp_in_grid()], k = lists.ids_width;
  Entry entry = load_entry(lists, row);
  Entry padding = {__shfl_sync(ALL_LANES, entry.low, k - 1), NOBODY};

  entry.id = live_slot(parents, entry.id);
  bool repeated = first_holder(entry.id, k, entry.id) < lane_id();
  if (entry.id == NOBODY || repeated || together(groups, row, entry.id)) entry = padding;

  // The lowest candidate is measured first, and then together all those that it does not rule out.
  u32 candidates = __ballot_sync(ALL_LANES, entry.id != NOBODY);
  int lowest = __ffs(candidates) - 1;
  double best = padding.low;
  for (int pass = 0; pass < 2 && candidates; pass++) {
    bool wanted = pass == 0 ? lane_id() == lowest : lane_id() != lowest && entry.id != NOBODY && entry.low <= best;
    double distance = measure(view, row, entry.id, wanted);
    if (wanted) entry.low = distance;
    if (!(entry.low <= padding.low)) entry = padding;
    best = __shfl_sync(ALL_LANES, entry.low, lowest);
  }

  // Candidates left unmeasured are beyond a measured one, so the first entry is either proven or padding.
  int position = sorted_position(entry, k);
  int first = __ffs(__ballot_sync(ALL_LANES, position == 0)) - 1;
  store_entry(lists, row, position, entry);
  store_nearest(lists, row, entry_of_lane(entry, first));
}
