// What the ordered loop does to stored distances.

__device__ inline void begin_merge(const Stored&, const Merge&) {}

__device__ inline double distance_to_merged(const Stored& view, const Rule& rule, const Merge& merge, int slot,
                                            double size) {
  double& from_kept = cell(view, merge.kept, slot);
  return from_kept = after(rule, merge, from_kept, cell(view, merge.gone, slot), size);
}
