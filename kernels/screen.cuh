// Ranking by half-precision products. docs/internals/gpu-search.md derives why a score is a lower bound.
//
// With sum = rounded[i] . rounded[j] + starts[j], the score of row i and target j is
// (-starts[i] - sum) / (divisors[i] + divisors[j]).
#include "lists.cuh"

// Rounded centres: of every slot, or of a batch of them. A batch ends in padding, whose slot is NOBODY.
struct Rounded {
  f16* coordinates;  // (count, depth); zeros fill the columns beyond the table's
  float* starts;
  float* divisors;
  int* slots;
  int* groups;  // without groups, each slot is its own
  int coordinates_width;
  int starts_width;  // the count
};

// The targets are dealt out to `parts`. The list of row i in part p is row i * parts + p of `partial`, and carries
// over from one batch of targets to the next.
struct Search {
  Rounded rows;
  Rounded targets;
  Lists partial;
  int parts;
  double unit;  // the distance that a score of 1 stands for: a power of two
  double per_unit;
};

constexpr int CHUNK_HALVES = 8;
constexpr int STAGE_TARGETS = 128;  // a batch of targets is a multiple of this, and one of rows a multiple of WARP

struct __align__(16) Chunk {
  u32 pairs[CHUNK_HALVES / 2];
};

// The test for a score below a row's bound, with the division multiplied out.
struct Gate {
  float bound;
  float least;
  __device__ float level(float sum, float divisor) const { return fmaf(bound, divisor, sum); }
  __device__ bool passes(float sum, float divisor) const { return level(sum, divisor) > least; }
};

// Nothing is nearer than 0, so a row whose list is full of zeros lets nothing through.
__device__ inline Gate gate_at(const Search& search, int row, double distance) {
  float bound = distance * search.per_unit;
  return {bound, bound > 0 ? -fmaf(bound, search.rows.divisors[row], search.rows.starts[row]) : (float)infinity()};
}

__device__ inline Gate first_gate(const Search& search, int row, int part) {
  i64 end = ((i64)row * search.parts + part + 1) * search.partial.ids_width;
  return gate_at(search, row, search.rows.slots[row] == NOBODY ? 0.0 : search.partial.low[end - 1]);
}

// Called by a whole warp with one `row`: each lane offers its own `target`. Returns the row's new gate.
__device__ __forceinline__ Gate admit(const Search& search, int row, int part, int target, float sum) {
  const Rounded &rows = search.rows, &targets = search.targets;
  i64 list = (i64)row * search.parts + part;
  int k = search.partial.ids_width, slot = targets.slots[target];
  bool valid = slot != NOBODY && targets.groups[target] != rows.groups[row];
  float score = fmaxf((-rows.starts[row] - sum) / (rows.divisors[row] + targets.divisors[target]), 0.0f);
  Ranking ranking = ranking_of(load_entry(search.partial, list), k);
  offer(ranking, k, {score * search.unit, slot}, valid);
  store_entry(search.partial, list, lane_id(), ranking.own);
  return gate_at(search, row, ranking.last.low);
}
