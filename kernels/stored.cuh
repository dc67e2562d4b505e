// The view of stored distances.
#include "view.cuh"

struct Stored {
  double* values;
  const i64* starts;
  int starts_width;  // the number of slots
};

using View = Stored;
constexpr int TILE_BLOCKS = 2;

// For i != j.
__device__ inline double& cell(const Stored& view, int i, int j) {
  return view.values[view.starts[min(i, j)] + max(i, j)];
}

__device__ inline double between(const Stored& view, int i, int j) { return i == j ? 0.0 : cell(view, i, j); }

__device__ inline double measure(const Stored& view, int row, int slot, bool wanted) {
  return wanted ? between(view, row, slot) : 0.0;
}

// Above the diagonal a warp reads along rows. Below it each thread reads WARP_ROWS neighbouring cells, so whole
// sectors are used either way while the slots are dense. No cell waits for another, so all are in flight together.
__device__ __forceinline__ void measure_tile(const Stored& view, Span rows, Span columns, Tile& tile) {
#pragma unroll
  for (int c = 0; c < LANE_COLUMNS; c++) {
    int column = columns[tile_column(c)];
    i64 column_start = view.starts[column];
#pragma unroll
    for (int r = 0; r < WARP_ROWS; r++) {
      int row = rows[tile_row(r)];
      i64 above = view.starts[row] + column, below = column_start + row;
      tile[r][c] = row == column ? 0.0 : view.values[row < column ? above : below];
    }
  }
}
