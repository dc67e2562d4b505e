// The view of points and cluster centres. Follows a metric's generated code, the types `Points` and `Offsets`, which
// are those of table.cuh, and `constexpr bool HAS_OFFSETS`.
#include "panels.cuh"

struct Centres {
  Points points;
  Metric metric;
  Offsets offsets;
  double* spread;
  double* divisor;
  int points_width;
};

using View = Centres;

__device__ __forceinline__ auto point_of(const Centres& view, int slot) {
  return row_of(view.points, slot, view.points_width);
}

// Only to be read if HAS_OFFSETS.
__device__ __forceinline__ const double* offsets_of(const Centres& view, int slot) {
  return row_of(view.offsets, slot, view.points_width);
}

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
  totals.x_count = point_of(view, i)[view.points_width - 1];
  totals.y_count = point_of(view, j)[view.points_width - 1];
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
  auto x = point_of(view, i), y = point_of(view, j);
  const double *x_offsets = offsets_of(view, i), *y_offsets = offsets_of(view, j);
  Totals totals = {};
#pragma unroll 4
  for (int k = 0; k < summed_columns(view); k++)
    add_column(totals, view.metric, view.metric.columns[k], x[k], HAS_OFFSETS ? x_offsets[k] : 0.0, y[k],
               HAS_OFFSETS ? y_offsets[k] : 0.0);
  add_counts(totals, view, i, j);
#ifdef HAS_SECOND_PASS
  if (needs_second(totals, view.metric)) {
    Metric metric = second_metric(totals, view.metric);
    second::Totals again = {};
    for (int k = 0; k < view.points_width; k++)
      second::accumulate(again, x[k], y[k], metric.columns[k], metric);
    return with_spread(view, i, j, second::finish(again, metric));
  }
#endif
  return with_spread(view, i, j, finish(totals, view.metric));
}

__device__ inline double measure(const Centres& view, int row, int slot, bool wanted) {
  return wanted ? between(view, row, slot) : 0.0;
}

// One column of a point, and its offset if there are any.
struct __align__(HAS_OFFSETS ? 16 : 8) Coordinate {
  double parts[HAS_OFFSETS ? 2 : 1];
};

__device__ __forceinline__ void measure_tile(const Centres& view, Span rows, Span columns, Tile& tile) {
  auto load = [&](int slot, int k) {
    Coordinate cell = {{point_of(view, slot)[k]}};
    if (HAS_OFFSETS) cell.parts[HAS_OFFSETS] = offsets_of(view, slot)[k];
    return cell;
  };
  auto add = [&](Totals& totals, int k, Coordinate x, Coordinate y) {
    add_column(totals, view.metric, view.metric.columns[k], x.parts[0], x.parts[HAS_OFFSETS], y.parts[0],
               y.parts[HAS_OFFSETS]);
  };
  TileOf<Totals> totals = {};
  sum_tile<TILE_BLOCKS>(rows, columns, summed_columns(view), totals, load, add);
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
