// Merging two clusters of a view of centres. Follows the generated code of the view and of a rule.

// Called by a whole warp. Moves the kept centre and sets its spread and inertia, but leaves the sizes.
__device__ inline void join_centres(const Centres& view, const Rule& rule, const Merge& merge) {
  double size = merge.kept_size + merge.gone_size;
  double share = rule.halves ? 0.5 : merge.gone_size / size, rest = rule.halves ? 0.5 : merge.kept_size / size;
  i64 kept = (i64)merge.kept * view.points_width, gone = (i64)merge.gone * view.points_width;
  double squared = 0;
  for (int k = lane_id(); k < view.points_width; k += WARP) {
    double gap = (view.points[gone + k] - view.points[kept + k]) + (view.offsets[gone + k] - view.offsets[kept + k]);
    view.offsets[kept + k] += share * gap;
    squared += gap * gap;
  }
  if (rule.averages) {
    for (int step = WARP / 2; step; step /= 2) squared += __shfl_xor_sync(ALL_LANES, squared, step);
    if (lane_id() == 0)
      view.spread[merge.kept] =
          rest * view.spread[merge.kept] + share * view.spread[merge.gone] + share * rest * squared;
  }
  if (rule.inertial && lane_id() == 0) view.inertia[merge.kept] = 0.5 / size;
}
