// Products and ranking in one kernel, so that no score reaches memory. Follows `constexpr int DEPTH`, the number of
// rounded columns.
#include "screen.cuh"
#include "screen_mma.cuh"

constexpr int FUSED_THREADS = 256;  // a block has as many rows
constexpr int QUAD = 4;
constexpr int QUADS = WARP / QUAD;
constexpr int LANE_ROWS = WARP / QUADS;  // a step pairs WARP rows with WARP targets
constexpr int LANE_TILES = WARP / QUADS;
constexpr int LAYERS = DEPTH / (QUAD * CHUNK_HALVES);  // a layer is one chunk for each lane of a quad
constexpr int ROW_CHUNKS = LAYERS * QUAD;
constexpr int THREAD_CHUNKS = STAGE_TARGETS * ROW_CHUNKS / FUSED_THREADS;

// The targets that a block is working on. A warp's read of one layer of QUADS targets is contiguous.
struct Stage {
  Chunk chunks[LAYERS][STAGE_TARGETS][QUAD];
  float2 starts[STAGE_TARGETS / 2];
  float2 divisors[STAGE_TARGETS / 2];
  int groups[STAGE_TARGETS];
};

// A thread's share of the next stage, which travels while the block works on the present one.
struct Delivery {
  Chunk chunks[THREAD_CHUNKS];
  float start;
  float divisor;
  int group;

  __device__ __forceinline__ void fetch(const Rounded& targets, int left) {
    const Chunk* source = (const Chunk*)targets.coordinates + (i64)left * ROW_CHUNKS + threadIdx.x;
#pragma unroll
    for (int i = 0; i < THREAD_CHUNKS; i++) chunks[i] = source[i * FUSED_THREADS];
    int target = left + threadIdx.x % STAGE_TARGETS;
    start = targets.starts[target], divisor = targets.divisors[target], group = targets.groups[target];
  }

  __device__ __forceinline__ void put(Stage& stage) const {
#pragma unroll
    for (int i = 0; i < THREAD_CHUNKS; i++) {
      u32 at = i * FUSED_THREADS + threadIdx.x;
      stage.chunks[at % ROW_CHUNKS / QUAD][at / ROW_CHUNKS][at % QUAD] = chunks[i];
    }
    if (threadIdx.x >= STAGE_TARGETS) return;
    ((float*)stage.starts)[threadIdx.x] = start;
    ((float*)stage.divisors)[threadIdx.x] = divisor;
    stage.groups[threadIdx.x] = group;
  }
};

// One lane's part of a step. Its row r is r * QUADS + quad; its targets in tile t are t * QUADS + 2 * member + (0, 1).
struct Step {
  float sums[LANE_ROWS / 2][LANE_TILES][4];
  float2 divisors[LANE_TILES];

  __device__ __forceinline__ float2 pair(int r, int t) const {
    return {sums[r / 2][t][r % 2 * 2], sums[r / 2][t][r % 2 * 2 + 1]};
  }

  // Whether any of a row's sums passes. A running maximum takes fewer instructions than a test for each.
  __device__ __forceinline__ bool passes(int r, Gate gate) const {
    float peak = 0.0f;
#pragma unroll
    for (int t = 0; t < LANE_TILES; t++) {
      float level = fmaxf(gate.level(pair(r, t).x, divisors[t].x), gate.level(pair(r, t).y, divisors[t].y));
      peak = t ? fmaxf(peak, level) : level;
    }
    return peak > gate.least;
  }

  // Targets in a row's own group are often its nearest, and would each cost a visit to its list.
  __device__ __forceinline__ void drop_group(int r, int group, const int* groups) {
#pragma unroll
    for (int c = 0; c < 2 * LANE_TILES; c++)
      if (groups[c / 2 * QUADS + lane_id() % QUAD * 2 + c % 2] == group)
        sums[r / 2][c / 2][r % 2 * 2 + c % 2] = -infinity();
  }

  __device__ __forceinline__ void multiply(const Chunk (&rows)[LANE_ROWS][LAYERS], const Stage& stage, int first) {
    int quad = lane_id() / QUAD, member = lane_id() % QUAD;
#pragma unroll
    for (int t = 0; t < LANE_TILES; t++) {
      float2 starts = stage.starts[first / 2 + t * QUAD + member];
      divisors[t] = stage.divisors[first / 2 + t * QUAD + member];
#pragma unroll
      for (int i = 0; i < 2 * LANE_ROWS; i++) sums[i / 4][t][i % 4] = i % 2 ? starts.y : starts.x;
#pragma unroll
      for (int layer = 0; layer < LAYERS; layer++) {
        Chunk target = stage.chunks[layer][first + t * QUADS + quad][member];
#pragma unroll
        for (int p = 0; p < CHUNK_HALVES / 2; p += 2)
#pragma unroll
          for (int r = 0; r < LANE_ROWS; r += 2)
            add_products(sums[r / 2][t], rows[r][layer].pairs + p, rows[r + 1][layer].pairs + p, target.pairs + p);
      }
    }
  }
};

// Block (x, y) updates part y of the lists of FUSED_THREADS rows, from every gridDim.y-th stage of targets. Each warp
// keeps WARP rows in registers. Few sums pass their gate; those that do are turned so that a lane holds one target.
extern "C" __global__ void __launch_bounds__(FUSED_THREADS, DEPTH == 32 ? 2 : 1)
screen_fused(Search search) {
  __shared__ Stage stage;
  __shared__ float2 turned[FUSED_THREADS / WARP][QUADS][WARP / 2 + QUAD];
  int quad = lane_id() / QUAD, member = lane_id() % QUAD, part = blockIdx.y;
  int top = blockIdx.x * FUSED_THREADS + warp_id() * WARP;
  bool idle = top >= search.rows.starts_width;
  if (idle) top = 0;

  Chunk rows[LANE_ROWS][LAYERS];
  Gate gates[LANE_ROWS];
  int own_groups[LANE_ROWS];
#pragma unroll
  for (int r = 0; r < LANE_ROWS; r++) {
    int row = top + r * QUADS + quad;
#pragma unroll
    for (int layer = 0; layer < LAYERS; layer++)
      rows[r][layer] = ((const Chunk*)search.rows.coordinates)[(i64)row * ROW_CHUNKS + layer * QUAD + member];
    gates[r] = idle ? Gate{} : first_gate(search, row, part);
    own_groups[r] = search.rows.groups[row];
  }

  int count = search.targets.starts_width, stride = search.parts * STAGE_TARGETS;
  Delivery next;
  next.fetch(search.targets, min(part * STAGE_TARGETS, count - STAGE_TARGETS));
  for (int left = part * STAGE_TARGETS; left < count; left += stride) {
    __syncthreads();
    next.put(stage);
    __syncthreads();
    next.fetch(search.targets, min(left + stride, count - STAGE_TARGETS));
    if (idle) continue;
#pragma unroll 1
    for (int first = 0; first < STAGE_TARGETS; first += WARP) {
      Step step;
      step.multiply(rows, stage, first);
      bool hits[LANE_ROWS], any = false;
#pragma unroll
      for (int r = 0; r < LANE_ROWS; r++) any |= hits[r] = step.passes(r, gates[r]);
      if (!__any_sync(ALL_LANES, any)) continue;

#pragma unroll
      for (int r = 0; r < LANE_ROWS; r++) {
        if (!__any_sync(ALL_LANES, hits[r])) continue;
        step.drop_group(r, own_groups[r], stage.groups + first);
        u32 waiting = __ballot_sync(ALL_LANES, step.passes(r, gates[r]));
        if (!waiting) continue;
#pragma unroll
        for (int t = 0; t < LANE_TILES; t++) turned[warp_id()][quad][t * QUAD + member] = step.pair(r, t);
        __syncwarp();
        while (waiting) {
          int served = (__ffs(waiting) - 1) / QUAD;
          float sum = ((const float*)turned[warp_id()][served])[lane_id()];
          Gate gate = admit(search, top + r * QUADS + served, part, left + first + lane_id(), sum);
          if (quad == served) gates[r] = gate;
          waiting &= ~(0xfu << served * QUAD);
        }
        __syncwarp();
      }
    }
  }
}
