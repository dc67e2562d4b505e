// A tree of boxes over live slots, and exact search through it. Follows the code of a `Centres` view.
//
// A leaf holds the targets whose slots share their high bits, and a node has WARP children, so the shape needs no
// sorting and a warp measures all the children of a node, or the targets of a leaf, at once.
#include "interval.cuh"
#include "lists.cuh"

// The children of node v are WARP * (v + 1) onwards, and the root is -1.
struct BoxTree {
  double* minima;  // (features, nodes): the least of each feature over the node's targets, or infinity
  const int* targets;
  const i64* starts;  // leaf i holds targets[starts[i]:starts[i + 1]]
  const int* groups;  // by slot, or null
  int first_leaf;
  int minima_width;
};

// Column k has features 2k + BOX (the low side) and 2k + BOX + 1. A negated feature stands for a maximum.
enum Feature { SPREAD, NEGATED_DIVISOR, GROUP, NEGATED_GROUP, BOX };

constexpr int TREE_THREADS = 128;
constexpr int TREE_LEVELS = 6;  // enough for 2^31 slots
constexpr int SCOUT_STEP = 64;

__device__ inline double& minimum(const BoxTree& tree, int feature, int node) {
  return tree.minima[(i64)feature * tree.minima_width + node];
}

__device__ inline int group_of(const BoxTree& tree, int slot) { return tree.groups ? tree.groups[slot] : slot; }

__device__ inline double feature_of(const View& view, const BoxTree& tree, int feature, int slot) {
  if (feature == SPREAD) return spread_of(view, slot);
  if (feature == NEGATED_DIVISOR) return -divisor_of(view, slot);
  if (feature < BOX) return feature == GROUP ? group_of(tree, slot) : -group_of(tree, slot);
  Interval centre = locate(view, slot, (feature - BOX) / 2, 0.0);
  return (feature - BOX) % 2 ? -centre.high : centre.low;
}

// One thread for each feature of nodes first to first + count - 1: the leaves, or the level above the last one fitted.
extern "C" __global__ void __launch_bounds__(TREE_THREADS)
fit_level(View view, BoxTree tree, int first, int count) {
  int features = BOX + 2 * view.points_width, feature = thread_in_grid() % features;
  if (thread_in_grid() / features >= count) return;
  int node = first + thread_in_grid() / features, leaf = node - tree.first_leaf;
  double least = infinity();
  if (leaf >= 0) {
    for (i64 at = tree.starts[leaf]; at < tree.starts[leaf + 1]; at++)
      least = fmin(least, feature_of(view, tree, feature, tree.targets[at]));
  } else if (node + 1 < tree.minima_width / WARP) {
    for (int child = 0; child < WARP; child++) least = fmin(least, minimum(tree, feature, WARP * (node + 1) + child));
  }
  minimum(tree, feature, node) = least;
}

// No target under `node` ranks lower for `row`. Infinite if it has none outside the row's group.
__device__ inline double reach(const View& view, const BoxTree& tree, int row, int node) {
  double group = group_of(tree, row);
  if (minimum(tree, GROUP, node) >= group && minimum(tree, NEGATED_GROUP, node) >= -group) return infinity();
  Totals totals = {};
  for (int k = 0; k < view.points_width; k++) {
    Interval own = locate(view, row, k, 0.0);
    double gap = fmax(minimum(tree, BOX + 2 * k, node) - own.high, minimum(tree, BOX + 2 * k + 1, node) + own.low);
    accumulate(totals, fmax(gap, 0.0), 0.0, view.metric.columns[k], view.metric);
  }
  double distance = finish(totals, view.metric);  // the margin below also covers pow, which is not quite monotone
  if (view.spread)
    distance = weighed(distance, view.spread[row], minimum(tree, SPREAD, node), view.divisor[row],
                       -minimum(tree, NEGATED_DIVISOR, node));
  return level_floor(BELOW_RANK * distance);
}

// Called by a whole warp: a lane whose value is below `limit` and about the least, or -1 if there is none.
__device__ inline int least_lane(double value, double limit) {
  if (!__any_sync(ALL_LANES, value < limit)) return -1;
  u32 key = value < limit ? (u32)(__double_as_longlong(value) >> 32) / WARP * WARP + lane_id() : ~0u;
  for (int step = WARP / 2; step; step /= 2) key = min(key, __shfl_xor_sync(ALL_LANES, key, step));
  return key % WARP;
}

// Called by a whole warp: the least distance that the WARP scouts around position i found for the same group.
__device__ inline double scouted_ceiling(const BoxTree& tree, const Lists& lists, const int* rows, int count, i64 i) {
  i64 at = (i / (SCOUT_STEP * WARP) * WARP + lane_id()) * SCOUT_STEP;
  bool found = at < count && together(tree.groups, rows[at], rows[i]) &&
               lists.ids[(i64)rows[at] * lists.ids_width] != NOBODY;
  double least = found ? lists.low[(i64)rows[at] * lists.ids_width] : infinity();
  for (int step = WARP / 2; step; step /= 2) least = fmin(least, __shfl_xor_sync(ALL_LANES, least, step));
  return least;
}

// One warp for each of rows[first:stop:step], which writes that row's list. `ceilings` (by position
// in `rows`) may be null. If `scouted`, every SCOUT_STEP-th row is done already and lowers the ceilings of others.
extern "C" __global__ void __launch_bounds__(TREE_THREADS, 6)
descend(View view, BoxTree tree, Lists lists, const int* rows, int row_count, const double* ceilings, int first, int stop,
        int step, bool scouted) {
  // For each node on the path from the root, the reach of this lane's child; infinite once it has been visited.
  __shared__ double pending[TREE_LEVELS][TREE_THREADS];
  i64 i = first + warp_in_grid() * step;
  if (i >= stop || (scouted && i % SCOUT_STEP == 0)) return;
  int row = rows[i];
  double ceiling = ceilings ? ceilings[i] : infinity();
  if (scouted) ceiling = fmin(ceiling, scouted_ceiling(tree, lists, rows, row_count, i));
  Ranking<Entry> ranking = empty_ranking(level_ceiling(ceiling));

  pending[0][threadIdx.x] = reach(view, tree, row, lane_id());
  for (int level = 0, parent = -1; level >= 0;) {
    int lane = least_lane(pending[level][threadIdx.x], ranking.last.low);
    if (lane < 0) {
      level--, parent = parent / WARP - 1;
      continue;
    }
    if (lane == lane_id()) pending[level][threadIdx.x] = infinity();
    int node = WARP * (parent + 1) + lane, leaf = node - tree.first_leaf;
    if (leaf < 0) {
      level++, parent = node;
      pending[level][threadIdx.x] = reach(view, tree, row, WARP * (node + 1) + lane_id());
      continue;
    }
    for (int at = tree.starts[leaf], end = tree.starts[leaf + 1]; at < end; at += WARP) {
      int target = tree.targets[min(at + lane_id(), end - 1)];
      bool valid = at + lane_id() < end && !together(tree.groups, row, target);
      double distance = raised(lists, row, target, between(view, row, target));
      offer(ranking, lists.ids_width, {ranked(distance, lists.keys[target]), target}, valid);
    }
  }
  store_entry(lists, row, lane_id(), ranking.own);
}
