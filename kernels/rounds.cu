// The bookkeeping of a round, each step in one launch. The contracts are in gpuclust/backends/protocol.py.
// All but `limit_at` take any grid of resident blocks, and `tallies` with two cells for each block.
#include "grid.cuh"
#include "lists.cuh"
#include "merges.cuh"

constexpr int THREADS = 256;
constexpr int RESIDENT_BLOCKS = 4;  // on each multiprocessor

struct Slots {
  const int* slots;
  int slots_width;
};

struct Lineage {
  int* parents;
  int* stamps;
};

template <class Visit> __device__ inline void for_each(int count, Visit visit) {
  for (i64 i = thread_in_grid(); i < count; i += gridDim.x * THREADS) visit(i);
}

// Called by the whole grid: emit(slot, position) for each of the slots that pass the test, in order. Returns how many
// did. A block has a run of the slots, and goes over it twice: to count, and then to emit.
template <class Test, class Emit>
__device__ inline int compact(Slots all, int* tallies, GridBarrier barrier, Test test, Emit emit) {
  __shared__ int warp_counts[THREADS / WARP];
  i64 run = (all.slots_width + gridDim.x - 1) / gridDim.x;
  i64 start = blockIdx.x * run, stop = min(start + run, (i64)all.slots_width);
  int own = 0;
  for (i64 at = start; at < stop; at += THREADS)
    own += __syncthreads_count(at + threadIdx.x < stop && test(all.slots[at + threadIdx.x]));
  if (threadIdx.x == 0) tallies[blockIdx.x] = own;
  sync_grid(barrier);

  int position = 0, total = 0;
  for (int block = lane_id(); block < gridDim.x; block += WARP) {
    total += tallies[block];
    position += block < blockIdx.x ? tallies[block] : 0;
  }
  for (int step = WARP / 2; step; step /= 2) {
    total += __shfl_xor_sync(ALL_LANES, total, step);
    position += __shfl_xor_sync(ALL_LANES, position, step);
  }
  for (i64 at = start; at < stop; at += THREADS) {
    bool passes = at + threadIdx.x < stop && test(all.slots[at + threadIdx.x]);
    u32 passing = __ballot_sync(ALL_LANES, passes);
    if (lane_id() == 0) warp_counts[warp_id()] = __popc(passing);
    __syncthreads();
    int before = position + __popc(passing & ((1u << lane_id()) - 1));
    for (int warp = 0; warp < THREADS / WARP; warp++) {
      before += warp < warp_id() ? warp_counts[warp] : 0;
      position += warp_counts[warp];
    }
    if (passes) emit(all.slots[at + threadIdx.x], before);
    __syncthreads();
  }
  return total;
}

// One block, in which each thread takes one of an evenly spaced sample and counts those below it.
extern "C" __global__ void __launch_bounds__(THREADS) limit_at(Lists lists, Slots live, double share, double* limit) {
  __shared__ double sample[THREADS];
  double own = sample[threadIdx.x] = lists.dist[live.slots[(i64)threadIdx.x * live.slots_width / THREADS]];
  __syncthreads();
  int below = 0;
  for (int other = 0; other < THREADS; other++)
    below += sample[other] < own || (sample[other] == own && other < threadIdx.x);
  if (below == min((int)(share * THREADS), THREADS - 1)) *limit = level_ceiling(own);
}

// counts[0] gets how many rows were written to `due`, and counts[1] how many pairs to `out`.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
review(Lists lists, Slots live, const double* limit, double ceiling, int* due, Merges out, int* counts, int* tallies,
       GridBarrier barrier) {
  int due_count = compact(
      live, tallies, barrier, [&](int row) { return is_due(lists, row, *limit); },
      [&](int row, int at) { due[at] = row; });
  int pair_count = compact(
      live, tallies + gridDim.x, barrier,
      [&](int row) { return lists.near[row] > row && lists.near[lists.near[row]] == row && lists.dist[row] < ceiling; },
      [&](int row, int at) { out.kept[at] = row, out.gone[at] = lists.near[row], out.height[at] = lists.dist[row]; });
  if (thread_in_grid() == 0) counts[0] = due_count, counts[1] = pair_count;
}

// In a chain of merges, several threads may write the same values for one kept slot.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
retire(Lists lists, Lineage lineage, Merges merges, Slots live, int* left, int* tallies, GridBarrier barrier) {
  int stamp = live.slots_width;
  for_each(merges.kept_width, [&](i64 t) {
    int kept = merges.kept[t], gone = merges.gone[t];
    lineage.parents[gone] = kept;
    lineage.stamps[kept] = lineage.stamps[gone] = stamp;
    lists.keys[kept] = min(lists.keys[kept], lists.keys[gone]);
    lists.near[kept] = NOBODY;
    lists.dist[kept] = fmax(lists.dist[kept], lists.low[(i64)kept * lists.ids_width]);
  });
  sync_grid(barrier);
  compact(
      live, tallies, barrier, [&](int row) { return lineage.parents[row] == row; },
      [&](int row, int at) {
        if (lists.near[row] != NOBODY && lineage.stamps[lists.near[row]] == stamp) lists.near[row] = NOBODY;
        left[at] = row;
      });
}

// `levels` and `pairs` are scratch, by group, for the two parts of the rank of its edge. No atomic is wide enough for
// both, so the level is settled first. counts[0] gets how many rows were written to `doubtful`.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
shorten(Merges edges, Lists lists, Slots rows, const int* groups, i64* levels, u64* pairs, int* doubtful, int* counts,
        int* tallies, GridBarrier barrier) {
  auto proven = [&](int row) { return lists.near[row] != NOBODY && groups[lists.near[row]] != groups[row]; };
  auto level = [&](int row) { return level_of(lists.dist[row]); };
  auto pair = [&](int row) {
    int near = lists.near[row];
    return pair_key(lists.keys[row], near == NOBODY ? least_key(lists.dist[row]) : lists.keys[near]);
  };
  auto for_each_proven = [&](auto visit) {
    sync_grid(barrier);
    for_each(rows.slots_width, [&](i64 i) {
      if (int row = rows.slots[i]; proven(row)) visit(row, groups[row]);
    });
  };

  for_each(edges.kept_width, [&](i64 group) { levels[group] = level_of(edges.height[group]); });
  for_each_proven([&](int row, int group) {
    if (level(row) < levels[group]) atomicMin(levels + group, level(row));
  });
  sync_grid(barrier);
  for_each(edges.kept_width, [&](i64 group) {
    int kept = edges.kept[group], gone = edges.gone[group];
    u64 held = kept == gone ? 0 : pair_key(lists.keys[kept], lists.keys[gone]);
    pairs[group] = levels[group] < level_of(edges.height[group]) ? ~0ULL : held;
  });
  for_each_proven([&](int row, int group) {
    if (level(row) == levels[group] && pair(row) < pairs[group]) atomicMin(pairs + group, pair(row));
  });
  for_each_proven([&](int row, int group) {
    if (level(row) == levels[group] && pair(row) == pairs[group])
      edges.kept[group] = row, edges.gone[group] = lists.near[row], edges.height[group] = lists.dist[row];
  });
  auto may_outrank = [&](int row) {
    int group = groups[row];
    return !proven(row) && (level(row) != levels[group] ? level(row) < levels[group] : pair(row) < pairs[group]);
  };
  int count = compact(rows, tallies, barrier, may_outrank, [&](int row, int at) { doubtful[at] = row; });
  if (thread_in_grid() == 0) counts[0] = count;
}
