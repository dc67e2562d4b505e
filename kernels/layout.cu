// Looking over the rows of a table before clustering it.

struct Table {
  const double* points;
  int points_width;
};

// The same, or a table of any other type, as bits.
struct Words {
  const u32* words;
  int words_width;
};

constexpr int EMPTY = -1;

__device__ inline u32 bits_at(const Words& table, i64 row, int k) { return table.words[row * table.words_width + k]; }

__device__ inline u64 hash_row(const Words& table, int row) {
  u64 hash = 0;
  for (int k = 0; k < table.words_width; k++) {
    hash ^= bits_at(table, row, k);
    hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15ULL;
    hash = (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9ULL;
  }
  return hash ^ hash >> 32;
}

__device__ inline bool same_row(const Words& table, int a, int b) {
  for (int k = 0; k < table.words_width; k++)
    if (bits_at(table, a, k) != bits_at(table, b, k)) return false;
  return true;
}

// One thread for each of n rows, which finds the bucket for its bits by linear probing and notes it in `homes`.
// `buckets` starts EMPTY and has more than n cells. Which bucket a row gets depends on timing, but
// buckets[homes[row]] does not: it ends as the lowest row with the same bits.
extern "C" __global__ void __launch_bounds__(128)
group_rows(Words table, int n, int* buckets, i64 bucket_count, i64* homes) {
  if (thread_in_grid() >= n) return;
  int row = thread_in_grid();
  for (i64 home = hash_row(table, row) % bucket_count;; home = (home + 1) % bucket_count) {
    int holder = atomicCAS(buckets + home, EMPTY, row);
    if (holder == EMPTY || same_row(table, row, holder)) {
      if (row < holder) atomicMin(buckets + home, row);
      homes[row] = home;
      return;
    }
  }
}

// One thread for each cell of `lowest` and `highest` (boxes, width). Box b bounds the rows order[b * run] onwards,
// `run` of them or as many as are left of n; a box past the end repeats the last row.
extern "C" __global__ void __launch_bounds__(128)
bound_runs(Table table, const int* order, int n, int run, i64 boxes, double* lowest, double* highest) {
  i64 at = thread_in_grid(), box = at / table.points_width;
  if (box >= boxes) return;
  double low = infinity(), high = -infinity();
  for (i64 i = box * run; i < (box + 1) * run; i++) {
    double value = table.points[(i64)order[min(i, (i64)n - 1)] * table.points_width + at % table.points_width];
    low = fmin(low, value);
    high = fmax(high, value);
  }
  lowest[at] = low;
  highest[at] = high;
}
