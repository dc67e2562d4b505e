// What the kernels that work on any view expect of it. A view's header defines `View`, `TILE_BLOCKS` and:
//
//   double measure(View, int row, int slot, bool wanted)
//     Called by a whole warp with one `row`. Each lane that wants to gets the distance from it to its own `slot`.
//
//   void measure_tile(View, Span rows, Span columns, Tile& tile)
//     Called by a whole block of TILE_THREADS. Sets tile[r][c] to the distance between rows[tile_row(r)] and
//     columns[tile_column(c)], if there is such a row.
//
// Both give the same bits for the same pair, in either order, so that nearest neighbours are consistent.

constexpr int TILE = 64;
constexpr int TILE_THREADS = 256;
constexpr int WARP_ROWS = TILE / (TILE_THREADS / WARP);
constexpr int LANE_COLUMNS = TILE / WARP;

// A warp holds whole rows of a tile, so it can rank or store them with no help from the other warps.
template <class T> using TileOf = T[WARP_ROWS][LANE_COLUMNS];
using Tile = TileOf<double>;
__device__ inline int tile_row(int r) { return warp_id() * WARP_ROWS + r; }
__device__ inline int tile_column(int c) { return c * WARP + lane_id(); }

// A non-empty run of slots. Reading past its end repeats the last one, so partial tiles need no special code.
struct Span {
  const int* slots;
  int count;
  __device__ int operator[](int i) const { return slots[min(i, count - 1)]; }
};

__device__ inline Span span_from(const int* slots, int count, int first) { return {slots + first, count - first}; }
