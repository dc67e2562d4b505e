// Blocks of distances between clusters, from full tiles of their points. Follows the code of a `Members` view,
// then `using Source` and `using Value` as in scan.cu.
//
// The clusters' points are laid end to end, so tiles ignore where clusters begin. A *piece* is the part of a cluster
// within one warp's share of a tile: WARP_ROWS points down, or WARP across. Tiles fold their pairs into pieces, and a
// second kernel folds the pieces into clusters.
#include "slab.cuh"

// Pieces are numbered in order. The number between two clusters that meet at a multiple of `run` goes unused.
__device__ inline int piece_of(const Slab& slab, int point, int run) {
  point = min(point, slab.points_width - 1);
  return cluster_of(slab, point) + point / run;
}

__device__ inline int first_piece(const Slab& slab, int cluster, int run) {
  return cluster + max(slab.edges[cluster] - slab.first_point, 0LL) / run;
}

__device__ inline int last_piece(const Slab& slab, int cluster, int run) {
  return cluster + (min(slab.edges[cluster + 1] - slab.first_point, (i64)slab.points_width) - 1) / run;
}

// Block (x, y) measures tile y of `down` against tile x of `across`, and writes their cells of `pieces` (any, width).
// If `ascending`, only the distances to later clusters will be used.
extern "C" __global__ void __launch_bounds__(TILE_THREADS, TILE_BLOCKS)
fold_tiles(Members view, Source source, Slab down, Slab across, bool ascending, Value* pieces, int width) {
  int top = blockIdx.y * TILE, left = blockIdx.x * TILE;
  if (ascending && below_diagonal(down, across, top, left)) return;
  Span rows = span_from(down.points, down.points_width, top);
  Span columns = span_from(across.points, across.points_width, left);
  TileOf<Value> tile;
  measure_tile(source, rows, columns, tile);

  int column_pieces[LANE_COLUMNS], lanes_before[LANE_COLUMNS];
  Value weights[LANE_COLUMNS], totals[LANE_COLUMNS] = {};
  bool writes[LANE_COLUMNS];
#pragma unroll
  for (int c = 0; c < LANE_COLUMNS; c++) {
    int piece = column_pieces[c] = piece_of(across, left + tile_column(c), WARP);
    u32 heads = __ballot_sync(ALL_LANES, __shfl_up_sync(ALL_LANES, piece, 1) != piece) | 1u;
    lanes_before[c] = __clz(heads << (WARP - 1 - lane_id()));
    bool last = lane_id() == WARP - 1 || (heads >> lane_id() & 2u) || tile_column(c) == columns.count - 1;
    writes[c] = last && tile_column(c) < columns.count;
    weights[c] = weight_of<Value>(view, columns[tile_column(c)]);
  }

#pragma unroll
  for (int r = 0; r < WARP_ROWS; r++) {
    if (tile_row(r) >= rows.count) break;
    int piece = piece_of(down, top + tile_row(r), WARP_ROWS);
    Value weight = weight_of<Value>(view, rows[tile_row(r)]);
#pragma unroll
    for (int c = 0; c < LANE_COLUMNS; c++) totals[c] = fold(view, totals[c], times(weight, tile[r][c]));
    if (tile_row(r) + 1 < rows.count && piece_of(down, top + tile_row(r) + 1, WARP_ROWS) == piece) continue;
#pragma unroll
    for (int c = 0; c < LANE_COLUMNS; c++) {
      Value total = times(weights[c], totals[c]);
      for (int step = 1; __any_sync(ALL_LANES, step <= lanes_before[c]); step *= 2) {
        Value before = __shfl_up_sync(ALL_LANES, total, step);
        if (step <= lanes_before[c]) total = fold(view, before, total);
      }
      if (writes[c]) pieces[(i64)piece * width + column_pieces[c]] = total;
      totals[c] = 0;
    }
  }
}

constexpr int FOLD_THREADS = 256;

// Block (x, y) folds the pieces of cluster y of `down` with FOLD_THREADS clusters of `across`, overwriting some, into
// `block` (clusters down, clusters across). If `continued`, that holds the result for earlier slabs of these clusters.
extern "C" __global__ void __launch_bounds__(FOLD_THREADS)
fold_pieces(Members view, Slab down, Slab across, Value* pieces, int width, bool continued, Value* block) {
  int count = across.edges_width - 1, left = blockIdx.x * FOLD_THREADS, cluster = left + threadIdx.x;
  int top = first_piece(down, blockIdx.y, WARP_ROWS), height = last_piece(down, blockIdx.y, WARP_ROWS) - top + 1;
  Value* row = pieces + (i64)top * width;
  if (height > 1) {
    int last = last_piece(across, min(left + FOLD_THREADS, count) - 1, WARP);
    for (int piece = first_piece(across, left, WARP) + threadIdx.x; piece <= last; piece += FOLD_THREADS) {
      Value total = 0;
#pragma unroll 8
      for (int r = 0; r < height; r++) total = fold(view, total, row[(i64)r * width + piece]);
      row[piece] = total;
    }
    __syncthreads();
  }
  if (cluster >= count) return;
  Value* cell = block + (i64)blockIdx.y * count + cluster;
  Value total = continued ? *cell : 0;
  for (int piece = first_piece(across, cluster, WARP), last = last_piece(across, cluster, WARP); piece <= last; piece++)
    total = fold(view, total, row[piece]);
  *cell = total;
}

// One thread for each cell of a finished `block` (rows, columns), which it turns from a total into a distance.
extern "C" __global__ void __launch_bounds__(256)
weigh_block(Members view, const int* rows, int row_count, const int* columns, int column_count, double* block) {
  i64 cell = thread_in_grid(), i = cell / column_count;
  if (i < row_count) block[cell] = from_total(view, rows[i], columns[cell % column_count], block[cell]);
}

// One warp for each pair of slots[picks[p]], which has a profile, and others[j]. It writes their distance to
// block[picks[p] * stride + j * other_stride].
extern "C" __global__ void __launch_bounds__(128)
read_profiles(Members view, const int* slots, const int* picks, int pick_count, const int* others, int other_count,
              i64 stride, i64 other_stride, int exponent, Value* block) {
  i64 p = warp_in_grid() / other_count, j = warp_in_grid() % other_count;
  if (p >= pick_count) return;
  double distance = through_profile(view, slots[picks[p]], others[j]);
  if (lane_id() == 0) set_value(block[picks[p] * stride + j * other_stride], distance, exponent);
}
