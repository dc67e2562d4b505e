// Many disjoint merges on stored distances, in place. Follows the generated code of the view and of a rule.
//
// Launch the four kernels in order. A thread writes one cell between two surviving slots, and apart from that cell
// reads only cells of slots that are going, which nobody writes. Work is laid out by the row that is written.

constexpr int UNTOUCHED = 0;
constexpr int GOING = -1;
constexpr int THREADS = 256;

// One thread for each merge t. `roles` (by slot) starts as UNTOUCHED, and gets t + 1 at the kept slot.
extern "C" __global__ void __launch_bounds__(THREADS) assign_roles(Merges merges, int* roles) {
  i64 t = thread_in_grid();
  if (t >= merges.kept_width) return;
  roles[merges.kept[t]] = t + 1;
  roles[merges.gone[t]] = GOING;
}

__device__ inline double merged_to(const Stored& view, const Rule& rule, const Merge& merge, int slot, double size) {
  return after(rule, merge, cell(view, merge.kept, slot), cell(view, merge.gone, slot), size);
}

// The gridDim.y blocks with blockIdx.x == t share the row of kept[t].
extern "C" __global__ void __launch_bounds__(THREADS)
update_merged_rows(Stored view, Rule rule, Merges merges, const double* sizes, const int* roles) {
  Merge merge = merge_at(merges, blockIdx.x, sizes);
  for (int j = merge.kept + 1 + blockIdx.y * THREADS + threadIdx.x; j < view.starts_width; j += gridDim.y * THREADS) {
    double size = sizes[j];
    int role = roles[j];
    if (size == 0 || role == GOING) continue;
    double distance = merged_to(view, rule, merge, j, size);
    if (role != UNTOUCHED) {
      Merge other = merge_at(merges, role - 1, sizes);
      double to_gone = merged_to(view, rule, merge, other.gone, other.gone_size);
      distance = after(rule, other, distance, to_gone, merge.kept_size + merge.gone_size);
    }
    cell(view, merge.kept, j) = distance;
  }
}

// One warp for each slot. An untouched one updates its cells for the kept slots above it, all within its own row.
extern "C" __global__ void __launch_bounds__(THREADS)
update_other_rows(Stored view, Rule rule, Merges merges, const double* sizes, const int* roles) {
  i64 row = warp_in_grid();
  if (row >= view.starts_width || sizes[row] == 0 || roles[row] != UNTOUCHED) return;
  double size = sizes[row];
  for (int t = merges.kept_width - 1 - lane_id(); t >= 0 && merges.kept[t] > row; t -= WARP) {
    Merge merge = merge_at(merges, t, sizes);
    cell(view, row, merge.kept) = merged_to(view, rule, merge, row, size);
  }
}

// One thread for each merge.
extern "C" __global__ void __launch_bounds__(THREADS) update_sizes(Merges merges, double* sizes) {
  if (thread_in_grid() < merges.kept_width) join_sizes(merge_at(merges, thread_in_grid(), sizes), sizes);
}
