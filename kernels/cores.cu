// Core distances from candidate lists, for points or stored distances.
#include "lists.cuh"

// One warp for each of `rows`, which writes out[row]: the least distance within which the row and its candidates have
// sizes that sum to `weight`.
extern "C" __global__ void __launch_bounds__(128, 4)
core_distances(View view, Lists lists, const int* rows, int row_count, const double* sizes, double weight, double* out) {
  if (warp_in_grid() >= row_count) return;
  int row = rows[warp_in_grid()], slot = load_entry(lists, row).id;
  double distance = measure(view, row, slot, slot != NOBODY), size = slot != NOBODY ? sizes[slot] : 0.0;
  double within = sizes[row];
  for (int lane = 0; lane < lists.ids_width; lane++) {
    double other = __shfl_sync(ALL_LANES, distance, lane), other_size = __shfl_sync(ALL_LANES, size, lane);
    if (other <= distance) within += other_size;
  }
  double least = slot != NOBODY && within >= weight ? fmax(distance, 0.0) : infinity();
  for (int step = WARP / 2; step; step /= 2) least = fmin(least, __shfl_xor_sync(ALL_LANES, least, step));
  if (lane_id() == 0) out[row] = sizes[row] >= weight ? 0.0 : least;
}
