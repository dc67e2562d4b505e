// Closest pair first, with cached neighbours repaired lazily (Muellner 2011, arXiv 1109.2378), in one resident grid.
// Follows the generated code of a view and a rule, and ordered_stored.cuh or ordered_centres.cuh.
//
// A step takes the slot with the lowest cached distance. If its neighbour is known the two merge; either way one
// sweep over the live slots then finds that slot's new neighbour and the lowest claim of all the others. Blocks post
// their results on a board, meet, and each work out the same next step from it.
#include "grid.cuh"

constexpr int THREADS = 256;
constexpr int RESIDENT_BLOCKS = 2;  // on each multiprocessor
constexpr int UNKNOWN = -1;

// Whether `slot` looks for its neighbour among such as `other`. Of any two slots, one watches the other.
__device__ inline bool watches(int slot, int other) { return WATCHES_BELOW || slot < other; }

// By slot, about the slots that it watches.
struct Neighbours {
  int* near;     // the nearest, or UNKNOWN
  double* dist;  // the distance to it, or else a lower bound on all of them
  double* rest;  // a lower bound on all but `near`, which spares a search when `near` only moves a little
};

struct Claim {
  double dist;
  double rest;
  int slot;
  int near;
};
constexpr int CLAIM_DOUBLES = 3;
static_assert(sizeof(Claim) == CLAIM_DOUBLES * sizeof(double), "the host sizes the board by this");

__device__ inline Claim no_claim(int slot) { return {infinity(), infinity(), slot, UNKNOWN}; }

// The lower claim by (dist, slot, near), with the other's distance folded into its `rest`.
__device__ inline Claim lower(Claim x, Claim y) {
  bool x_wins = x.dist != y.dist ? x.dist < y.dist : x.slot != y.slot ? x.slot < y.slot : x.near < y.near;
  Claim winner = x_wins ? x : y;
  winner.rest = fmin(winner.rest, x_wins ? y.dist : x.dist);
  return winner;
}

__device__ inline Claim lowest_in_warp(Claim claim) {
  for (int step = WARP / 2; step; step /= 2)
    claim = lower(claim, {__shfl_xor_sync(ALL_LANES, claim.dist, step), __shfl_xor_sync(ALL_LANES, claim.rest, step),
                          __shfl_xor_sync(ALL_LANES, claim.slot, step), __shfl_xor_sync(ALL_LANES, claim.near, step)});
  return claim;
}

// Called by a whole warp.
__device__ inline Claim lowest_of(const Claim* claims, int count) {
  Claim lowest = no_claim(UNKNOWN);
#pragma unroll 4
  for (int i = lane_id(); i < count; i += WARP) lowest = lower(lowest, claims[i]);
  return lowest_in_warp(lowest);
}

// Called by the whole grid: replaces each thread's two claims by the lowest first and the lowest second of all.
// `board` has room for two claims from each block.
__device__ inline void lowest_in_grid(Claim& first, Claim& second, Claim* board, GridBarrier barrier) {
  __shared__ Claim claims[2][THREADS], winners[2];
  int kind = warp_id();
  claims[0][threadIdx.x] = first;
  claims[1][threadIdx.x] = second;
  __syncthreads();
  if (kind < 2) {
    Claim lowest = lowest_of(claims[kind], THREADS);
    if (lane_id() == 0) board[kind * gridDim.x + blockIdx.x] = lowest;
  }
  sync_grid(barrier);
  if (kind < 2) {
    Claim lowest = lowest_of(board + kind * gridDim.x, gridDim.x);
    if (lane_id() == 0) winners[kind] = lowest;
  }
  __syncthreads();
  first = winners[0];
  second = winners[1];
}

__device__ inline Claim load_claim(const Neighbours& neighbours, int slot) {
  return {neighbours.dist[slot], neighbours.rest[slot], slot, neighbours.near[slot]};
}

__device__ inline void store_claim(const Neighbours& neighbours, Claim claim) {
  neighbours.dist[claim.slot] = claim.dist;
  neighbours.rest[claim.slot] = claim.rest;
  neighbours.near[claim.slot] = claim.near;
}

// A third slot's claim after a merge that leaves it `distance` from the merged cluster.
__device__ inline Claim revised(Claim claim, const Merge& merge, double distance) {
  bool watched = watches(claim.slot, merge.kept);
  if (claim.near != merge.kept && claim.near != merge.gone)
    return watched ? lower(claim, {distance, claim.dist, claim.slot, merge.kept}) : claim;
  if (watched && (distance <= claim.dist || distance < claim.rest))
    return {distance, claim.rest, claim.slot, merge.kept};
  return {claim.rest, claim.rest, claim.slot, UNKNOWN};
}

// One warp for each of slots[first:stop], which sets its neighbours among all `count` live `slots`.
extern "C" __global__ void __launch_bounds__(THREADS)
find_neighbours(View view, const int* slots, int count, int first, int stop, Neighbours neighbours) {
  if (first + warp_in_grid() >= stop) return;
  int position = first + warp_in_grid(), slot = slots[position];
  Claim nearest = no_claim(slot);
#pragma unroll 4
  for (int i = (WATCHES_BELOW ? 0 : position + 1) + lane_id(); i < count; i += WARP)
    if (i != position) nearest = lower(nearest, {between(view, slot, slots[i]), infinity(), slot, slots[i]});
  nearest = lowest_in_warp(nearest);
  if (lane_id() == 0) store_claim(neighbours, nearest);
}

// Any grid of resident blocks; each of the `count` `slots` belongs to one thread throughout. Takes at most `steps`
// steps, and records their merges in `out`, which has room for as many. outcome[0] gets the number of merges, and
// outcome[1] whether no pair within `ceiling` is left. `boards` holds 4 claims for each block.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
merge_in_order(View view, Rule rule, double* sizes, const int* slots, int count, Neighbours neighbours, double ceiling,
               int steps, Merges out, int* outcome, double* boards, GridBarrier barrier) {
  int row = UNKNOWN;                          // the slot that this step searches from
  Merge merge = {UNKNOWN, UNKNOWN, 0, 0, 0};  // the merge into it that this step carries out, if any
  Claim found = no_claim(UNKNOWN);            // the last step's result, which its slot's thread has yet to store
  int merged = 0;
  for (int step = 0;; step++) {
    bool merging = merge.kept != UNKNOWN;
    Claim nearest = no_claim(row), best = no_claim(UNKNOWN);
    for (i64 i = thread_in_grid(); i < count; i += gridDim.x * THREADS) {
      int slot = slots[i];
      if (slot == row || slot == merge.gone) continue;
      double size = sizes[slot];
      Claim claim = slot == found.slot ? found : load_claim(neighbours, slot);
      if (size == 0) continue;
      if (merging || (row != UNKNOWN && watches(row, slot))) {
        double distance = merging ? distance_to_merged(view, rule, merge, slot, size) : between(view, row, slot);
        if (watches(row, slot)) nearest = lower(nearest, {distance, infinity(), row, slot});
        if (merging) claim = revised(claim, merge, distance);
      }
      if (merging || slot == found.slot) store_claim(neighbours, claim);
      best = lower(best, claim);
    }

    // A fast block may post its next result while a slow one still reads this board, so two boards take turns.
    lowest_in_grid(nearest, best, (Claim*)boards + step % 2 * 2 * gridDim.x, barrier);
    found = nearest;
    found.slot = row;
    best = lower(best, found);
    bool finished = !(best.dist <= ceiling && best.dist < infinity());
    if (finished || step == steps) {
      if (thread_in_grid() != 0) return;
      if (row != UNKNOWN) store_claim(neighbours, found);
      outcome[0] = merged;
      outcome[1] = finished;
      return;
    }

    if (best.near == UNKNOWN) {
      row = best.slot;
      merge.kept = merge.gone = UNKNOWN;
      continue;
    }
    row = min(best.slot, best.near);
    int gone = max(best.slot, best.near);
    merge = {row, gone, best.dist, sizes[row], sizes[gone]};
    if (warp_in_grid() == 0) begin_merge(view, rule, merge);
    sync_grid(barrier);  // everyone has read the old sizes, and sees the merged centre
    if (thread_in_grid() == 0) {
      join_sizes(merge, sizes);
      out.kept[merged] = merge.kept;
      out.gone[merged] = merge.gone;
      out.height[merged] = merge.height;
    }
    merged++;
  }
}
