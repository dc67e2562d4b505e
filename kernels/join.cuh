// Merging two clusters of a view of centres. Follows the generated code of the view and of a rule.

// Called by a whole warp. Moves the kept centre and sets its spread and divisor, but leaves the sizes.
__device__ inline void join_centres(const Centres& view, const Merge& merge) {
  double share = summary(merge.kept_size, merge.gone_size, 0, 0, 0).share, square = 0;
  auto kept = point_of(view, merge.kept), gone = point_of(view, merge.gone);
  const double *kept_offsets = offsets_of(view, merge.kept), *gone_offsets = offsets_of(view, merge.gone);
  double* offsets = merged_row(view.offsets, merge.kept, merge.gone, view.points_width);
  for (int k = lane_id(); k < view.points_width; k += WARP) {
    double step = (gone[k] - kept[k]) + (gone_offsets[k] - kept_offsets[k]);
    offsets[k] = kept_offsets[k] + share * step;
    square += step * step;
  }
  for (int step = WARP / 2; step; step /= 2) square += __shfl_xor_sync(ALL_LANES, square, step);
  if (lane_id() != 0) return;
  Summary joined = summary(merge.kept_size, merge.gone_size, view.spread[merge.kept], view.spread[merge.gone], square);
  view.spread[merge.kept] = joined.spread;
  view.divisor[merge.kept] = joined.divisor;
}
