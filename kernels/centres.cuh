// The view of points and cluster centres. Follows a metric's generated code and `constexpr bool HAS_OFFSETS`.
#include "view.cuh"

struct Centres {
  const double* points;
  Metric metric;
  double* offsets;
  double* spread;
  double* divisor;
  int points_width;
};

using View = Centres;

// With offsets the formula sees only the difference of the two centres, which is taken without losing digits.
__device__ __forceinline__ void add_column(Totals& totals, const Metric& metric, double column, double x,
                                           double x_offset, double y, double y_offset) {
  if (HAS_OFFSETS) accumulate(totals, (x - y) + (x_offset - y_offset), 0.0, column, metric);
  else accumulate(totals, x, y, column, metric);
}

// How many columns go through `add_column`, and what the totals need of the rest.
#ifdef HAS_COUNTS
__device__ inline int summed_columns(const Centres& view) { return view.points_width - 1; }
__device__ __forceinline__ void add_counts(Totals& totals, const Centres& view, int i, int j) {
  totals.x_count = view.points[(i + 1LL) * view.points_width - 1];
  totals.y_count = view.points[(j + 1LL) * view.points_width - 1];
}
#else
__device__ inline int summed_columns(const Centres& view) { return view.points_width; }
__device__ __forceinline__ void add_counts(Totals&, const Centres&, int, int) {}
#endif

// Turns the metric between two centres into the distance between their clusters.
__device__ __forceinline__ double with_spread(const Centres& view, int i, int j, double distance) {
  if (!view.spread) return distance;
  return weighed(distance, view.spread[i], view.spread[j], view.divisor[i], view.divisor[j]);
}

// One thread sums the columns in order, as a tile does.
__device__ inline double between(const Centres& view, int i, int j) {
  i64 x = (i64)i * view.points_width, y = (i64)j * view.points_width;
  Totals totals = {};
#pragma unroll 4
  for (int k = 0; k < summed_columns(view); k++)
    add_column(totals, view.metric, view.metric.columns[k], view.points[x + k], HAS_OFFSETS ? view.offsets[x + k] : 0.0,
               view.points[y + k], HAS_OFFSETS ? view.offsets[y + k] : 0.0);
  add_counts(totals, view, i, j);
#ifdef HAS_SECOND_PASS
  if (needs_second(totals, view.metric)) {
    Metric metric = second_metric(totals, view.metric);
    second::Totals again = {};
    for (int k = 0; k < view.points_width; k++)
      second::accumulate(again, view.points[x + k], view.points[y + k], metric.columns[k], metric);
    return with_spread(view, i, j, second::finish(again, metric));
  }
#endif
  return with_spread(view, i, j, finish(totals, view.metric));
}

__device__ inline double measure(const Centres& view, int row, int slot, bool wanted) {
  return wanted ? between(view, row, slot) : 0.0;
}

constexpr int PANEL_COLUMNS = 16;

// Some columns of a tile's points, transposed. The padding spreads the transposing stores over the banks.
struct __align__(16) Panel {
  double points[PANEL_COLUMNS][TILE + 2];
  double offsets[HAS_OFFSETS ? PANEL_COLUMNS : 1][TILE + 2];
  __device__ double offset(int k, int at) const { return HAS_OFFSETS ? offsets[k][at] : 0.0; }
};

__device__ __forceinline__ void load_panel(const Centres& view, Span slots, int first_column, Panel& panel) {
  constexpr int POINTS_AT_ONCE = TILE_THREADS / PANEL_COLUMNS;
  int k = threadIdx.x % PANEL_COLUMNS;
  if (first_column + k >= view.points_width) return;
#pragma unroll
  for (int pass = 0; pass < TILE / POINTS_AT_ONCE; pass++) {
    int at = pass * POINTS_AT_ONCE + threadIdx.x / PANEL_COLUMNS;
    i64 source = (i64)slots[at] * view.points_width + first_column + k;
    panel.points[k][at] = view.points[source];
    if (HAS_OFFSETS) panel.offsets[k][at] = view.offsets[source];
  }
}

// Each thread keeps WARP_ROWS x LANE_COLUMNS totals in registers, and reads its operands from shared memory.
__device__ __forceinline__ void measure_tile(const Centres& view, Span rows, Span columns, Tile& tile) {
  __shared__ Panel left, right;
  Totals totals[WARP_ROWS][LANE_COLUMNS] = {};
  for (int first = 0; first < summed_columns(view); first += PANEL_COLUMNS) {
    __syncthreads();
    load_panel(view, rows, first, left);
    load_panel(view, columns, first, right);
    __syncthreads();
    int loaded = min(PANEL_COLUMNS, summed_columns(view) - first);
#pragma unroll TILE_BLOCKS
    for (int k = 0; k < loaded; k++) {
      double column = view.metric.columns[first + k];
#pragma unroll
      for (int r = 0; r < WARP_ROWS; r++)
#pragma unroll
        for (int c = 0; c < LANE_COLUMNS; c++)
          add_column(totals[r][c], view.metric, column, left.points[k][tile_row(r)], left.offset(k, tile_row(r)),
                     right.points[k][tile_column(c)], right.offset(k, tile_column(c)));
    }
  }
#pragma unroll
  for (int r = 0; r < WARP_ROWS; r++)
#pragma unroll
    for (int c = 0; c < LANE_COLUMNS; c++) {
      add_counts(totals[r][c], view, rows[tile_row(r)], columns[tile_column(c)]);
      tile[r][c] = with_spread(view, rows[tile_row(r)], columns[tile_column(c)], finish(totals[r][c], view.metric));
#ifdef HAS_SECOND_PASS
      if (needs_second(totals[r][c], view.metric)) tile[r][c] = -1.0;  // so the totals can go at once
#endif
    }
#ifdef HAS_SECOND_PASS
  // One copy of `between` serves all the pairs that need it, and the tile stays in registers.
  static_assert(WARP_ROWS * LANE_COLUMNS <= 32);
  u32 waiting = 0;
#pragma unroll
  for (int at = 0; at < WARP_ROWS * LANE_COLUMNS; at++)
    waiting |= (u32)(tile[at / LANE_COLUMNS][at % LANE_COLUMNS] == -1.0) << at;
  for (; waiting; waiting &= waiting - 1) {
    int own = __ffs(waiting) - 1;
    double value = between(view, rows[tile_row(own / LANE_COLUMNS)], columns[tile_column(own % LANE_COLUMNS)]);
#pragma unroll
    for (int at = 0; at < WARP_ROWS * LANE_COLUMNS; at++)
      if (at == own) tile[at / LANE_COLUMNS][at % LANE_COLUMNS] = value;
  }
#endif
}
