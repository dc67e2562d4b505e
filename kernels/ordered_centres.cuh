// What the ordered loop does to a view of centres.
#include "join.cuh"

__device__ inline void begin_merge(const Centres& view, const Merge& merge) { join_centres(view, merge); }

__device__ inline double distance_to_merged(const Centres& view, const Rule&, const Merge& merge, int slot, double) {
  return between(view, merge.kept, slot);
}
