// Products and ranking in one kernel, so that no score reaches memory. Follows `constexpr Precision PRECISION`, which
// is INTEGER or HALF, and `using Sum`, which is int or float to match.
//
// With sum = rounded[i] . rounded[j] + start[j], the score of row i and target j is
// (-start[i] - sum) / (divisor[i] + divisor[j]).
#include "lists.cuh"
#include "screen_mma.cuh"

constexpr int FUSED_THREADS = 256;
constexpr int STAGE_TARGETS = 96;  // with more, a lane's sums would crowd its registers
constexpr int WARP_ENTRIES = 512;  // of a warp's lists: it has WARP rows, or as many as these allow
constexpr float FAR = -0x1p100f;  // a sum that hardly any gate lets through
constexpr double PER_SCORE = 2 * (1 - shrink(PRECISION));
constexpr int LANE_ROWS = WARP / QUADS;
constexpr int LANE_TILES = STAGE_TARGETS / QUADS;

struct Search {
  const int* rows;
  const int* targets;
  const int* groups;  // or null, when each slot is its own
  i64 stride;         // the t-th target to be taken is targets[t * stride % count]
  double unit;        // times PER_SCORE, the square that a score of 1 stands for
  double per_unit;    // at most its reciprocal
  bool root;          // the distance is that square's root
  int rows_width;
  int targets_width;
};

static_assert(LAYER_WORDS == QUAD * CHUNK_WORDS);  // a lane has one chunk of a row's layer

// A product wants two rows' words in alternate registers. The compiler moves them there again for every product,
// unless they come from arithmetic: here with a `zero` that it cannot see through.
__device__ inline Chunk copied(Chunk chunk, u32 zero) {
  return {{chunk.words[0] ^ zero, chunk.words[1] ^ zero, chunk.words[2] ^ zero, chunk.words[3] ^ zero}};
}

// The targets that a block is working on, and one layer of them. A warp's read of QUADS targets is contiguous.
struct Stage {
  Chunk chunks[STAGE_TARGETS][QUAD];
  float starts[STAGE_TARGETS];
  float divisors[STAGE_TARGETS];
  float steps[STAGE_TARGETS];
  int groups[STAGE_TARGETS];
  int slots[STAGE_TARGETS];
};

// Two neighbouring targets' values, for a lane's sums in tile t.
__device__ __forceinline__ float2 pair_at(const float* values, int t) {
  return ((const float2*)values)[t * QUAD + lane_id() % QUAD];
}

// Two threads bring each target of a stage. What is needed next travels while the block works.
struct Courier {
  Chunk chunks[2];
  ProductTerms terms;
  int slot, group, next_slot;
  u32 place, hop;

  __device__ __forceinline__ Courier(const Search& search) {
    place = (blockIdx.y * STAGE_TARGETS + threadIdx.x / 2) * search.stride % search.targets_width;
    hop = gridDim.y * STAGE_TARGETS * search.stride % search.targets_width;
    next_slot = search.targets[place];
  }

  __device__ __forceinline__ void fetch(const Rounded& rounded, const Search& search, int layer) {
    if (threadIdx.x >= 2 * STAGE_TARGETS) return;
    if (layer == 0) {
      slot = next_slot;
      place = min(place + hop, place + hop - search.targets_width);  // the remainder, as these are unsigned
      next_slot = search.targets[place];
      terms = product_terms(rounded, slot);
      group = search.groups ? search.groups[slot] : slot;
    }
#pragma unroll
    for (int i = 0; i < 2; i++) chunks[i] = chunks_of(rounded, slot)[layer * QUAD + 2 * i + threadIdx.x % 2];
  }

  // Targets from `remaining` on are padding.
  __device__ __forceinline__ void put(Stage& stage, bool with_terms, int remaining) const {
    int target = threadIdx.x / 2;
    if (target >= STAGE_TARGETS) return;
#pragma unroll
    for (int i = 0; i < 2; i++) stage.chunks[target][2 * i + threadIdx.x % 2] = chunks[i];
    if (!with_terms || threadIdx.x % 2) return;
    stage.starts[target] = target < remaining ? terms.start : FAR;
    stage.divisors[target] = terms.divisor;
    stage.steps[target] = terms.step;
    stage.groups[target] = group;
    stage.slots[target] = target < remaining ? slot : NOBODY;
  }
};

// The test for a score below a row's bound, with the division multiplied out.
struct Gate {
  float bound;
  float least;
  __device__ float level(float sum, float divisor) const { return fmaf(bound, divisor, sum); }
};

// Nothing is nearer than 0, so a row whose list is full of zeros lets nothing through.
__device__ inline Gate gate_at(float bound, float start, float divisor) {
  return {bound, bound > 0 ? -fmaf(bound, divisor, start) : (float)infinity()};
}

// One lane's part of a stage. Its row r is r * QUADS + quad; its targets in tile t are t * QUADS + 2 * member + (0, 1).
template <class T> struct Sums {
  T of[LANE_ROWS / 2][LANE_TILES][4];
  __device__ __forceinline__ T& at(int r, int t, int side) { return of[r / 2][t][r % 2 * 2 + side]; }
};

template <class Visit> __device__ __forceinline__ void for_each_pair(Visit visit) {
#pragma unroll
  for (int t = 0; t < LANE_TILES; t++)
#pragma unroll
    for (int r = 0; r < LANE_ROWS; r++) visit(r, t);
}

__device__ __forceinline__ void multiply(Sums<Sum>& sums, const Chunk (&rows)[LANE_ROWS], const Stage& stage) {
#pragma unroll
  for (int t = 0; t < LANE_TILES; t++) {
    Chunk target = stage.chunks[t * QUADS + lane_id() / QUAD][lane_id() % QUAD];
#pragma unroll
    for (int word = 0; word < CHUNK_WORDS; word += 2)
#pragma unroll
      for (int r = 0; r < LANE_ROWS; r += 2)
        add_products(sums.of[r / 2][t], rows[r].words + word, rows[r + 1].words + word, target.words + word);
  }
}

// The greatest level of two of a row's sums and `peak`. A running maximum takes fewer instructions than a test of each.
__device__ __forceinline__ float higher(float peak, float2 sums, int t, Gate gate, const Stage& stage) {
  float2 divisors = pair_at(stage.divisors, t);
  float level = fmaxf(gate.level(sums.x, divisors.x), gate.level(sums.y, divisors.y));
  return t ? fmaxf(peak, level) : level;
}

// A list's entry, as a score's bits and then a slot's. Scores are not negative, so they order as their bits do.
__device__ inline u64 packed(float score, int slot) { return (u64)__float_as_uint(score) << 32 | (u32)slot; }
__device__ inline float score_of(u64 entry) { return __uint_as_float(entry >> 32); }

// What a lane knows of the row that has its number in the warp.
struct Row {
  float start;
  float divisor;
  int group;

  __device__ Row of_lane(int lane) const {
    return {__shfl_sync(ALL_LANES, start, lane), __shfl_sync(ALL_LANES, divisor, lane),
            __shfl_sync(ALL_LANES, group, lane)};
  }
};

// The score that stands for a slot's floor. A row's own floor would only hide which of its targets are nearest.
__device__ inline float floor_score(const Search& search, const double* floors, int slot) {
  double floor = search.root ? floors[slot] * floors[slot] : floors[slot];
  return fminf(__double2float_rd(floor * search.per_unit * (1 / PER_SCORE)), 0x1p110f);
}

// Called by a whole warp with one row, its `list`, and its `sums` with all of the stage. Returns the row's new gate.
__device__ __forceinline__ Gate admit(const Search& search, const double* floors, Row row, Gate gate, u64* list, int k,
                                      const float* sums, const Stage& stage) {
  Ranking<u64> ranking = ranking_of(lane_id() < k ? list[lane_id()] : ~0ULL, k);
#pragma unroll 1
  for (int target = lane_id(); target < STAGE_TARGETS; target += WARP) {
    bool passes = gate.level(sums[target], stage.divisors[target]) > gate.least && stage.groups[target] != row.group;
    if (!__any_sync(ALL_LANES, passes)) continue;
    float score = fmaxf(__fdividef(-row.start - sums[target], row.divisor + stage.divisors[target]), 0.0f);
    int slot = stage.slots[target];
    if (floors && passes && slot != NOBODY) score = fmaxf(score, floor_score(search, floors, slot));
    offer(ranking, k, packed(score, slot), passes && slot != NOBODY);
  }
  if (lane_id() < k) list[lane_id()] = ranking.own;
  return gate_at(score_of(ranking.last), row.start, row.divisor);
}

// Block (x, y) ranks the rows of its warps against every gridDim.y-th stage of targets. With one
// part, the lists go to the rows' own places in `out`; otherwise that of rows[i] goes to row i * gridDim.y + y.
// Few sums pass their gate. A row's that do are turned, so that the whole warp can work on its list.
extern "C" __global__ void __launch_bounds__(FUSED_THREADS, 1) screen_fused(Rounded rounded, Search search, Lists out) {
  __shared__ Stage stage;
  __shared__ u64 lists[FUSED_THREADS / WARP][WARP_ENTRIES];
  __shared__ float2 turned[FUSED_THREADS / WARP][STAGE_TARGETS / 2];
  int quad = lane_id() / QUAD, member = lane_id() % QUAD, k = out.ids_width, height = min(WARP_ENTRIES / k, WARP);
  int top = warp_in_grid() * height, row_count = min(search.rows_width - top, height);
  int own_slot = search.rows[min(top + lane_id(), search.rows_width - 1)];
  ProductTerms own_terms = product_terms(rounded, own_slot);
  Row own = {own_terms.start, own_terms.divisor, search.groups ? search.groups[own_slot] : own_slot};
  for (int at = lane_id(); at < WARP_ENTRIES; at += WARP) lists[warp_id()][at] = packed(infinity(), NOBODY);

  int slots[LANE_ROWS];
  Gate gates[LANE_ROWS];
#pragma unroll
  for (int r = 0; r < LANE_ROWS; r++) {
    slots[r] = __shfl_sync(ALL_LANES, own_slot, r * QUADS + quad);
    gates[r] = gate_at(r * QUADS + quad < row_count ? infinity() : 0.0f, 0.0f, 1.0f);
  }

  Courier courier(search);
  courier.fetch(rounded, search, 0);
  int layers = rounded.words_width / LAYER_WORDS, zero = rounded.words_width % LAYER_WORDS;
  for (int remaining = search.targets_width - blockIdx.y * STAGE_TARGETS; remaining > 0;
       remaining -= gridDim.y * STAGE_TARGETS) {
    Sums<Sum> products = {};
    Chunk coming[LANE_ROWS];
    auto fetch_rows = [&](int layer) {
#pragma unroll
      for (int r = 0; r < LANE_ROWS; r++) coming[r] = chunks_of(rounded, slots[r])[layer * QUAD + member];
    };
    auto add_layer = [&](int layer, bool first) {
      Chunk rows[LANE_ROWS];
#pragma unroll
      for (int r = 0; r < LANE_ROWS; r++) rows[r] = copied(coming[r], zero);
      __syncthreads();
      courier.put(stage, first, remaining);
      __syncthreads();
      courier.fetch(rounded, search, layer + 1 < layers ? layer + 1 : 0);
      if (layer + 1 < layers) fetch_rows(layer + 1);
      multiply(products, rows, stage);
    };
    fetch_rows(0);
    add_layer(0, true);
#pragma unroll 1
    for (int layer = 1; layer < layers; layer++) add_layer(layer, false);
    if (row_count <= 0) continue;

    Sums<float> sums;
    float peaks[LANE_ROWS] = {}, steps[LANE_ROWS];
#pragma unroll
    for (int r = 0; r < LANE_ROWS; r++)
      steps[r] = PRECISION == INTEGER ? __shfl_sync(ALL_LANES, own_terms.step, r * QUADS + quad) : 1.0f;
    for_each_pair([&](int r, int t) {
      float2 sum = {(float)products.at(r, t, 0), (float)products.at(r, t, 1)};
      float2 step = PRECISION == INTEGER ? pair_at(stage.steps, t) : float2{1, 1}, start = pair_at(stage.starts, t);
      sum = {fmaf(sum.x * steps[r], step.x, start.x), fmaf(sum.y * steps[r], step.y, start.y)};
      sums.at(r, t, 0) = sum.x, sums.at(r, t, 1) = sum.y;
      peaks[r] = higher(peaks[r], sum, t, gates[r], stage);
    });

#pragma unroll
    for (int r = 0; r < LANE_ROWS; r++) {
      if (!__any_sync(ALL_LANES, peaks[r] > gates[r].least)) continue;
      // Targets in a row's own group are often its nearest, and would each cost a visit to its list.
      int group = __shfl_sync(ALL_LANES, own.group, r * QUADS + quad);
#pragma unroll
      for (int t = 0; t < LANE_TILES; t++) {
        int2 groups = ((const int2*)stage.groups)[t * QUAD + member];
        float2 sum = {groups.x == group ? FAR : sums.at(r, t, 0), groups.y == group ? FAR : sums.at(r, t, 1)};
        peaks[r] = higher(peaks[r], sum, t, gates[r], stage);
      }
      for (u32 waiting = __ballot_sync(ALL_LANES, peaks[r] > gates[r].least); waiting;) {
        int served = (__ffs(waiting) - 1) / QUAD, row = r * QUADS + served;
        waiting &= ~(0xfu << served * QUAD);
        if (quad == served)
#pragma unroll
          for (int t = 0; t < LANE_TILES; t++)
            turned[warp_id()][t * QUAD + member] = {sums.at(r, t, 0), sums.at(r, t, 1)};
        __syncwarp();
        Gate gate = {__shfl_sync(ALL_LANES, gates[r].bound, served * QUAD),
                     __shfl_sync(ALL_LANES, gates[r].least, served * QUAD)};
        const float* own_sums = (const float*)turned[warp_id()];
        gate = admit(search, out.floors, own.of_lane(row), gate, lists[warp_id()] + row * k, k, own_sums, stage);
        if (quad == served) gates[r] = gate;
        __syncwarp();
      }
    }
  }

  __syncwarp();
  double unit = search.unit * PER_SCORE * (1 - 0x1p-18);
#pragma unroll 1
  for (int row = 0; row < row_count; row++) {
    u64 entry = lists[warp_id()][row * k + min(lane_id(), k - 1)];
    i64 place = gridDim.y == 1 ? search.rows[top + row] : (i64)(top + row) * gridDim.y + blockIdx.y;
    double low = score_of(entry) * unit;
    store_entry(out, place, lane_id(), {search.root ? sqrt(low) : low, (int)entry});
  }
}
