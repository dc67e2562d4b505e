// Merges on a view of centres. Follows the generated code of the view and of a rule.
#include "join.cuh"

// Each warp applies `run` consecutive merges in order. Merges of different warps must be disjoint.
extern "C" __global__ void __launch_bounds__(128)
merge_centres(Centres view, Merges merges, double* sizes, int run) {
  i64 first = warp_in_grid() * run;
  for (i64 t = first; t < min(first + run, (i64)merges.kept_width); t++) {
    Merge merge = merge_at(merges, t, sizes);
    join_centres(view, merge);
    __syncwarp();
    if (lane_id() == 0) join_sizes(merge, sizes);
    __syncwarp();
  }
}
