// Laying the points of some clusters end to end.

struct Clusters {
  const int* order;
  const int* first;
  const int* count;
  const int* profiled;
};

// One thread for each of `slots`. `sizes` gets its number of points, or 0 if it has a profile.
extern "C" __global__ void __launch_bounds__(256) size_clusters(Clusters view, const int* slots, int count, int* sizes) {
  i64 i = thread_in_grid();
  if (i < count) sizes[i] = view.profiled[slots[i]] < 0 ? view.count[slots[i]] : 0;
}

// One warp for each of `slots`, which writes the cells of `points` and `owners` from edges[i] to edges[i + 1].
extern "C" __global__ void __launch_bounds__(256)
lay_out(Clusters view, const int* slots, int count, const i64* edges, int* points, int* owners) {
  i64 i = warp_in_grid();
  if (i >= count) return;
  for (i64 at = edges[i] + lane_id(); at < edges[i + 1]; at += WARP)
    points[at] = view.order[view.first[slots[i]] + (at - edges[i])], owners[at] = i;
}
