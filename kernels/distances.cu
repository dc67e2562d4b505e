// Tables of distances, for any view. Each block computes one tile: blockIdx.y picks its rows, counting from
// `first_row`, and blockIdx.x its columns, counting from `first_column`.

// out (row_count, column_count) gets the distance between each of `rows` and each of `columns`.
extern "C" __global__ void __launch_bounds__(TILE_THREADS, TILE_BLOCKS)
cross(View view, const int* rows, int row_count, const int* columns, int column_count, int first_row,
      int first_column, double* out) {
  int top = first_row + blockIdx.y * TILE, left = first_column + blockIdx.x * TILE;
  Tile tile;
  measure_tile(view, span_from(rows, row_count, top), span_from(columns, column_count, left), tile);
#pragma unroll
  for (int r = 0; r < WARP_ROWS; r++)
#pragma unroll
    for (int c = 0; c < LANE_COLUMNS; c++) {
      int i = top + tile_row(r), j = left + tile_column(c);
      if (i < row_count && j < column_count) out[(i64)i * column_count + j] = tile[r][c];
    }
}

// out gets the condensed vector of distances among `slots`. Columns count from the tile on the diagonal.
extern "C" __global__ void __launch_bounds__(TILE_THREADS, TILE_BLOCKS)
tabulate(View view, const int* slots, int count, int first_row, int first_column, double* out) {
  int top = first_row + blockIdx.y * TILE, left = top + first_column + blockIdx.x * TILE;
  if (left >= count) return;
  Tile tile;
  measure_tile(view, span_from(slots, count, top), span_from(slots, count, left), tile);
#pragma unroll
  for (int r = 0; r < WARP_ROWS; r++)
#pragma unroll
    for (int c = 0; c < LANE_COLUMNS; c++) {
      int i = top + tile_row(r), j = left + tile_column(c);
      if (i < j && j < count) out[condensed_start(count, i) + j] = tile[r][c];
    }
}
