// A metric's parameters. The generated code that follows this header defines, from the metric's formula,
//   struct Totals                                  zero-initialised running totals for one pair of points
//   void accumulate(Totals&, x, y, column, Metric) adds one column
//   double finish(Totals, Metric)                  the distance
//   double weighed(...)                            `weighed` of gpuclust/backends/views.py
//   constexpr int TILE_BLOCKS                      tile blocks that fit one multiprocessor's registers
// HAS_COUNTS if a point's last cell is its count of ones, to be put in the `x_count` or `y_count` of the totals;
// and, if the formula has a second pass, HAS_SECOND_PASS, the first three again in `namespace second`, and
//   bool needs_second(Totals, Metric)              whether the pair must go through it
//   Metric second_metric(Totals, Metric)           its parameters

struct Metric {
  const double* columns;
  double constants[4];
};
