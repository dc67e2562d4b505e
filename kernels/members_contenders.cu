// The exact maximum over two clusters' pairs of points, from the few whose bounds let them be it. Follows the code of
// a `Members` view, and screen_tile.cuh.
#include "slab.cuh"

// Block (x, y) bounds tile y of `down` against tile x of `across`. `lows` and `exact` are (clusters down, clusters
// across): a lower bound on each distance, and the distance so far, from 0. Only the distances to later clusters
// are measured.
extern "C" __global__ void __launch_bounds__(TILE_THREADS, TILE_BLOCKS)
measure_contenders(Members view, Rounded rounded, Slab down, Slab across, const float* lows, double* exact) {
  // Float64 takes as long for one lane as for a warp, so the contenders are gathered first.
  __shared__ unsigned short contenders[TILE * TILE];
  __shared__ int count;
  int top = blockIdx.y * TILE, left = blockIdx.x * TILE;
  if (below_diagonal(down, across, top, left)) return;
  Span rows = span_from(down.points, down.points_width, top);
  Span columns = span_from(across.points, across.points_width, left);
  auto cell = [&](int i, int j) {
    return (i64)cluster_of(down, top + i) * (across.edges_width - 1) + cluster_of(across, left + j);
  };
  if (threadIdx.x == 0) count = 0;
  bound_tile(rounded, rows, columns, [&](int r, int c, Bounds bounds) {
    int i = tile_row(r), j = tile_column(c);
    bool counts = i < rows.count && j < columns.count && down.owners[top + i] < across.owners[left + j];
    if (counts && bounds.high >= lows[cell(i, j)]) contenders[atomicAdd(&count, 1)] = i * TILE + j;
  });
  __syncthreads();
  for (int at = threadIdx.x; at < count; at += TILE_THREADS) {
    int i = contenders[at] / TILE, j = contenders[at] % TILE;
    // A norm is not negative, so it orders as its bits do.
    atomicMax((i64*)exact + cell(i, j), __double_as_longlong(between(view.table, rows[i], columns[j])));
  }
}
