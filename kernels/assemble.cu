// Finding the parts of each merge, when it names only a row of either. docs/internals/kernels.md has the method.
#include "grid.cuh"

constexpr int THREADS = 256;
constexpr int RESIDENT_BLOCKS = 4;  // on each multiprocessor

// By merge and side, as (2, merges): the cluster that it joins, as of the start of its run of merges. A cluster is a
// row, or the number of rows plus the merge that made it.
struct Ends {
  int* clusters;
  int* sizes;
  u32* keys;
  int clusters_width;
};

// Scratch. The first four are by cluster, for the sets into which the first half of a run joins them.
struct Sets {
  int* parents;
  int* tops;  // a root's last merge, or -1
  int* sizes;
  u32* keys;
  int* hooked;  // by merge: the root that it put under another
};

// Other threads hook roots meanwhile. A parent is only ever replaced by an ancestor, so any that is read is sound.
__device__ inline int root_of(volatile int* parents, int cluster) {
  for (int parent; (parent = parents[cluster]) != cluster; cluster = parent) {
    int above = parents[parent];
    if (above != parent) parents[cluster] = above;
  }
  return cluster;
}

// Any scrambled order keeps the sets shallow, even along a chain.
__device__ inline u32 priority(int cluster) { return cluster * 0x9e3779b1u; }

// Returns the root that went under the other.
__device__ inline int join(int* parents, int a, int b) {
  while (true) {
    a = root_of(parents, a), b = root_of(parents, b);
    int lower = priority(a) < priority(b) ? a : b, upper = a + (b - lower);
    if (a == b || atomicCAS(parents + lower, lower, upper) == lower) return lower;
  }
}

// Halves every aligned run of 2 * `half` merges. It takes any grid of resident blocks.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
halve_runs(Ends ends, Sets sets, int half, GridBarrier barrier) {
  i64 count = ends.clusters_width;
  auto for_each = [&](auto visit) {
    for (i64 t = thread_in_grid(); t < count; t += gridDim.x * THREADS) visit(t);
  };
  for_each([&](i64 t) {
    for (i64 end = t; end < 2 * count; end += count) {
      int cluster = ends.clusters[end];
      sets.parents[cluster] = cluster, sets.tops[cluster] = -1;
      sets.sizes[cluster] = ends.sizes[end], sets.keys[cluster] = ends.keys[end];
    }
  });
  sync_grid(barrier);
  for_each([&](i64 t) {
    if (!(t & half)) sets.hooked[t] = join(sets.parents, ends.clusters[t], ends.clusters[count + t]);
  });
  sync_grid(barrier);
  for_each([&](i64 t) {
    if (t & half) return;
    int hooked = sets.hooked[t], root = root_of(sets.parents, hooked);
    atomicMax(sets.tops + root, (int)t);
    atomicAdd(sets.sizes + root, sets.sizes[hooked]);
    atomicMin(sets.keys + root, sets.keys[hooked]);
  });
  sync_grid(barrier);
  for_each([&](i64 t) {
    for (i64 end = t; (t & half) && end < 2 * count; end += count) {
      int root = root_of(sets.parents, ends.clusters[end]);
      if (sets.tops[root] < 0) continue;
      ends.clusters[end] = count + 1 + sets.tops[root];
      ends.sizes[end] = sets.sizes[root], ends.keys[end] = sets.keys[root];
    }
  });
}
