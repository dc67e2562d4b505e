// The loop of a tile over the columns of its points, for cells of any type.
#include "view.cuh"

constexpr int PANEL_COLUMNS = 16;

// Some columns of a tile's points, transposed. The padding spreads the transposing stores over the banks.
template <class Cell> struct __align__(16) Panel {
  Cell cells[PANEL_COLUMNS][TILE + 16 / sizeof(Cell)];

  template <class Load> __device__ __forceinline__ void fill(Span slots, int first, int width, Load load) {
    constexpr int POINTS_AT_ONCE = TILE_THREADS / PANEL_COLUMNS;
    int k = threadIdx.x % PANEL_COLUMNS;
    if (first + k >= width) return;
#pragma unroll
    for (int pass = 0; pass < TILE / POINTS_AT_ONCE; pass++) {
      int at = pass * POINTS_AT_ONCE + threadIdx.x / PANEL_COLUMNS;
      cells[k][at] = load(slots[at], first + k);
    }
  }
};

// Called by a whole block: visit(panel of rows, panel of columns, first column) until `width` columns are done.
// load(slot, column) gives a cell.
template <class Load, class Visit>
__device__ __forceinline__ void for_each_panel(Span rows, Span columns, int width, Load load, Visit visit) {
  __shared__ Panel<decltype(load(0, 0))> left, right;
  for (int first = 0; first < width; first += PANEL_COLUMNS) {
    __syncthreads();
    left.fill(rows, first, width, load);
    right.fill(columns, first, width, load);
    __syncthreads();
    visit(left, right, first);
  }
}

// Called by a whole block: add(total, column, row's cell, column's cell) for each pair and each column in order. A
// thread keeps its totals in registers, and reads its operands from shared memory.
template <int UNROLLED, class Total, class Load, class Add>
__device__ __forceinline__ void sum_tile(Span rows, Span columns, int width, TileOf<Total>& totals, Load load, Add add) {
  for_each_panel(rows, columns, width, load, [&](const auto& left, const auto& right, int first) {
    if (tile_row(0) >= rows.count) return;  // a few rows then take only their own warps' time
    int loaded = min(PANEL_COLUMNS, width - first);
#pragma unroll UNROLLED
    for (int k = 0; k < loaded; k++)
#pragma unroll
      for (int r = 0; r < WARP_ROWS; r++)
#pragma unroll
        for (int c = 0; c < LANE_COLUMNS; c++)
          add(totals[r][c], first + k, left.cells[k][tile_row(r)], right.cells[k][tile_column(c)]);
  });
}
