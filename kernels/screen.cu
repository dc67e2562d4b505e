// Gathering batches of rounded centres, and ranking the products that cuBLAS makes of two batches.
#include "screen.cuh"

// One thread for each chunk of `batch`. Its row i is slots[(first + i) * stride % count], or padding once first + i
// reaches `count`. `groups` may be null.
extern "C" __global__ void __launch_bounds__(256)
gather(Rounded all, const int* slots, int count, i64 first, i64 stride, const int* groups, Rounded batch) {
  int chunks = all.coordinates_width / CHUNK_HALVES;
  i64 i = thread_in_grid() / chunks, chunk = thread_in_grid() % chunks;
  if (i >= batch.starts_width) return;
  bool exists = first + i < count;
  int slot = slots[(first + i) * stride % count];
  ((Chunk*)batch.coordinates)[thread_in_grid()] = ((const Chunk*)all.coordinates)[(i64)slot * chunks + chunk];
  if (chunk != 0) return;
  batch.starts[i] = exists ? all.starts[slot] : -0x1p100f;
  batch.divisors[i] = all.divisors[slot];
  batch.slots[i] = exists ? slot : NOBODY;
  batch.groups[i] = groups ? groups[slot] : slot;
}

constexpr int SELECT_ROWS = 4;  // they share the loads of the targets' terms, and keep four reads in flight
constexpr int LANE_TARGETS = STAGE_TARGETS / WARP;

template <class T> struct __align__(16) Run {
  T of[LANE_TARGETS];
};

// `products` is (rows, targets). One warp for each part of each SELECT_ROWS rows, which updates their lists.
extern "C" __global__ void __launch_bounds__(128, 4)
select_products(Search search, const float* __restrict__ products) {
  int top = warp_in_grid() / search.parts * SELECT_ROWS, part = warp_in_grid() % search.parts;
  if (top >= search.rows.starts_width || search.rows.slots[top] == NOBODY) return;
  const Rounded& targets = search.targets;
  Gate gates[SELECT_ROWS];
  int own_groups[SELECT_ROWS];
#pragma unroll
  for (int r = 0; r < SELECT_ROWS; r++) {
    gates[r] = first_gate(search, top + r, part);
    own_groups[r] = search.rows.groups[top + r];
  }

  for (int left = part * STAGE_TARGETS; left < targets.starts_width; left += search.parts * STAGE_TARGETS) {
    int first = left + lane_id() * LANE_TARGETS;
    Run<float> starts = *(const Run<float>*)(targets.starts + first), sums[SELECT_ROWS];
    Run<float> divisors = *(const Run<float>*)(targets.divisors + first);
    bool any = false;
#pragma unroll
    for (int r = 0; r < SELECT_ROWS; r++) {
      sums[r] = *(const Run<float>*)(products + (i64)(top + r) * targets.starts_width + first);
#pragma unroll
      for (int c = 0; c < LANE_TARGETS; c++) any |= gates[r].passes(sums[r].of[c] += starts.of[c], divisors.of[c]);
    }
    if (!__any_sync(ALL_LANES, any)) continue;
    Run<int> groups = *(const Run<int>*)(targets.groups + first);
#pragma unroll
    for (int r = 0; r < SELECT_ROWS; r++)
#pragma unroll
      for (int c = 0; c < LANE_TARGETS; c++)
        if (__any_sync(ALL_LANES, gates[r].passes(sums[r].of[c], divisors.of[c]) && groups.of[c] != own_groups[r]))
          gates[r] = admit(search, top + r, part, first + c, sums[r].of[c]);
  }
}
