// Tiles of bounds on distances, from rounded centres. Follows `constexpr Precision PRECISION`, which is INTEGER or
// SINGLE; `constexpr bool SQUARED`, which says that the view's formula is the square of the Euclidean norm; and the
// float32 code of that norm or else of the formula, in `namespace single`.
#include "panels.cuh"

// On a pair's distance. `low` is below its rank too, and `high` holds only for a view without spreads.
struct Bounds {
  float low;
  float high;
};

// For two slots whose rounded rows are between `least` and `most` apart.
__device__ __forceinline__ Bounds bounds_of(const Rounded& view, int i, int j, float least, float most) {
  constexpr float LAST_ROUNDINGS = 0x1p-19f, LARGEST = 0x1p120f;
  LengthTerms x = length_terms(view, i), y = length_terms(view, j);
  float low = fmaxf(least - (x.error + y.error), 0.0f), high = most + (x.reach + y.reach);
  if (SQUARED) low = fminf(__fdividef(fmaf(low, low, x.spread + y.spread), x.divisor + y.divisor), LARGEST);
  return {low * (1 - LAST_ROUNDINGS), (SQUARED ? high * high : high) * (1 + LAST_ROUNDINGS)};
}

__device__ __forceinline__ Bounds from_product(const Rounded& view, int i, int j, int product) {
  ProductTerms x = product_terms(view, i), y = product_terms(view, j);
  float both = x.square + y.square, square = fmaf(-2.0f * product * x.step, y.step, both);
  float least = sqrtf(fmaxf(fmaf(-view.slack, both, square), 0.0f));
  return bounds_of(view, i, j, least, sqrtf(fmaf(view.slack, both, square)));
}

__device__ __forceinline__ void add_words(single::Totals& totals, const Rounded& view, int k, u32 x, u32 y) {
  single::accumulate(totals, __uint_as_float(x), __uint_as_float(y), view.columns[k], {view.constants});
}

__device__ __forceinline__ Bounds from_totals(const Rounded& view, int i, int j, single::Totals totals) {
  constexpr float FINITE = 0x1p100f;  // only the rows whose error is infinite can be farther apart
  float length = fminf(single::finish(totals, {view.constants}), FINITE);
  return bounds_of(view, i, j, fmaf(-view.slack, length, length), fmaf(view.slack, length, length));
}

// By one thread, in single precision.
__device__ inline Bounds bound_pair(const Rounded& view, int i, int j) {
  const Chunk *x = chunks_of(view, i), *y = chunks_of(view, j);
  single::Totals totals = {};
  for (int k = 0; k < view.words_width / CHUNK_WORDS; k++) {
    Chunk own = x[k], other = y[k];
#pragma unroll
    for (int word = 0; word < CHUNK_WORDS; word++)
      add_words(totals, view, k * CHUNK_WORDS + word, own.words[word], other.words[word]);
  }
  return from_totals(view, i, j, totals);
}

#ifdef ON_TENSOR_CORES
// A warp's rows are the 8 targets of each product, and the tile's columns its rows.
template <class Load>
__device__ __forceinline__ void multiply_tile(Span rows, Span columns, int width, TileOf<int>& products, Load load) {
  __shared__ int turned[TILE][TILE + QUAD];
  int quad = lane_id() / QUAD, member = lane_id() % QUAD, sums[TILE / 16][4] = {};
  for_each_panel(rows, columns, width, load, [&](const Panel<u32>& left, const Panel<u32>& right, int) {
#pragma unroll
    for (int k = 2 * member; k < PANEL_COLUMNS + 2 * member; k += 2 * QUAD) {
      u32 own[] = {left.cells[k][tile_row(quad)], left.cells[k + 1][tile_row(quad)]};
#pragma unroll
      for (int t = 0; t < TILE / 16; t++) {
        u32 upper[] = {right.cells[k][16 * t + quad], right.cells[k + 1][16 * t + quad]};
        u32 lower[] = {right.cells[k][16 * t + 8 + quad], right.cells[k + 1][16 * t + 8 + quad]};
        add_products(sums[t], upper, lower, own);
      }
    }
  });
#pragma unroll
  for (int i = 0; i < TILE / 4; i++) turned[tile_row(2 * member + i % 2)][i / 2 * 8 + quad] = sums[i / 4][i % 4];
  __syncwarp();
#pragma unroll
  for (int i = 0; i < WARP_ROWS * LANE_COLUMNS; i++)
    products[i / LANE_COLUMNS][i % LANE_COLUMNS] = turned[tile_row(i / LANE_COLUMNS)][tile_column(i % LANE_COLUMNS)];
}
#else
template <class Load>
__device__ __forceinline__ void multiply_tile(Span rows, Span columns, int width, TileOf<int>& products, Load load) {
  sum_tile<4>(rows, columns, width, products, load, [](int& total, int, int x, int y) { total = __dp4a(x, y, total); });
}
#endif

// Called by a whole block: visit(r, c, bounds) for each of this thread's pairs.
template <class Visit>
__device__ __forceinline__ void bound_tile(const Rounded& view, Span rows, Span columns, Visit visit) {
  auto load = [&](int slot, int k) { return view.words[(i64)slot * view.words_width + k]; };
  auto add = [&](single::Totals& total, int k, u32 x, u32 y) { add_words(total, view, k, x, y); };
  TileOf<single::Totals> totals = {};
  TileOf<int> products = {};
  if constexpr (PRECISION == INTEGER) multiply_tile(rows, columns, view.words_width, products, load);
  else sum_tile<single::TILE_BLOCKS * single::TILE_BLOCKS>(rows, columns, view.words_width, totals, load, add);
#pragma unroll
  for (int r = 0; r < WARP_ROWS; r++)
#pragma unroll
    for (int c = 0; c < LANE_COLUMNS; c++) {
      int i = rows[tile_row(r)], j = columns[tile_column(c)];
      visit(r, c, PRECISION == INTEGER ? from_product(view, i, j, products[r][c]) : from_totals(view, i, j, totals[r][c]));
    }
}

// As view.cuh describes, but with lower bounds.
__device__ __forceinline__ void measure_tile(const Rounded& view, Span rows, Span columns, TileOf<float>& tile) {
  bound_tile(view, rows, columns, [&](int r, int c, Bounds bounds) { tile[r][c] = bounds.low; });
}
