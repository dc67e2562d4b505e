// Candidate lists for merged clusters. Follows a rule's generated code.
#include "lists.cuh"

// One part's list, by live slot, with its lower bounds raised to the merge's level.
__device__ inline Entry load_part(const Lists& lists, int slot, const int* parents, double height) {
  Entry entry = load_entry(lists, slot);
  return {fmax(entry.low, level_floor(height)), live_slot(parents, entry.id)};
}

// No cluster of this size ranks lower for the merged one, given what it ranks no lower than for each part.
__device__ inline double merged_rank(const Rule& rule, const Merge& merge, double kept, double gone, double size) {
  if (ORDINAL) return after(rule, merge, kept, gone, size);
  return level_floor(after(rule, merge, level_floor(kept), level_floor(gone), size));
}

// One warp for each merge, which rewrites the kept slot's list.
extern "C" __global__ void __launch_bounds__(128)
inherit(Lists lists, Rule rule, Merges merges, const double* sizes, const int* parents, double lightest) {
  if (warp_in_grid() >= merges.kept_width) return;
  Merge merge = merge_at(merges, warp_in_grid(), sizes);
  int k = lists.ids_width;
  Entry kept = load_part(lists, merge.kept, parents, merge.height);
  Entry gone = load_part(lists, merge.gone, parents, merge.height);
  double bound = merged_rank(rule, merge, entry_of_lane(kept, k - 1).low, entry_of_lane(gone, k - 1).low, lightest);

  Ranking<Entry> ranking = empty_ranking(bound);
  for (int part = 0; part < 2; part++) {
    int id = part == 0 ? kept.id : gone.id;
    int in_kept = first_holder(kept.id, k, id), in_gone = first_holder(gone.id, k, id);
    // A list that lacks the candidate gives its bound, which is its last entry.
    double from_kept = __shfl_sync(ALL_LANES, kept.low, min(in_kept, k - 1));
    double from_gone = __shfl_sync(ALL_LANES, gone.low, min(in_gone, k - 1));
    bool is_new = part == 0 ? in_kept == lane_id() : in_kept == k && in_gone == lane_id();
    bool valid = is_new && id != NOBODY && id != merge.kept && id != merge.gone;
    offer(ranking, k, {valid ? merged_rank(rule, merge, from_kept, from_gone, sizes[id]) : bound, id}, valid);
  }
  store_entry(lists, merge.kept, lane_id(), ranking.own);
}
