// Reading the rows of a table that is an array, or a `LazyTable` of gpuclust/core/lazy_table.py.

struct LazyPoints {
  const float* cells;
  const int* picks;
  const double* scales;
};

struct LazyOffsets {
  double* cells;
  int* picks;
  int* taken;
};

struct ScaledRow {
  const float* cells;
  double scale;
  __device__ __forceinline__ double operator[](int k) const { return cells[k] * scale; }
};

__device__ __forceinline__ const double* row_of(const double* table, int slot, int width) {
  return table + (i64)slot * width;
}

__device__ __forceinline__ ScaledRow row_of(const LazyPoints& table, int slot, int width) {
  int pick = table.picks[slot];
  return {table.cells + (i64)pick * width, table.scales[pick]};
}

__device__ __forceinline__ const double* row_of(const LazyOffsets& table, int slot, int width) {
  return table.cells + (i64)table.picks[slot] * width;
}

// Called by a whole warp: where the offsets of a merged cluster go.
__device__ inline double* merged_row(double* table, int kept, int, int width) { return table + (i64)kept * width; }

// They go over those of either part, or else into new cells. Which ones depends on timing, but no value does.
__device__ inline double* merged_row(const LazyOffsets& table, int kept, int gone, int width) {
  int pick = table.picks[kept] ? table.picks[kept] : table.picks[gone];
  __syncwarp();
  if (lane_id() == 0) table.picks[kept] = pick = pick ? pick : atomicAdd(table.taken, 1) + 1;
  return table.cells + (i64)__shfl_sync(ALL_LANES, pick, 0) * width;
}
