// First-ranked pair first, with cached neighbours repaired lazily (Muellner 2011, arXiv 1109.2378), in one resident
// grid. Follows the generated code of a view and a rule, and ordered_stored.cuh or ordered_centres.cuh.
//
// Of any two slots, the one with the lower key *watches* the other. A step takes the slot with the first-ranked claim.
// If its neighbour is known the two merge; either way one sweep over the live slots then finds that slot's new
// neighbour and the first claim of all the others. Blocks post their results on a board, meet, and each work out the
// same next step from it. A grid of one block needs neither the board nor the meeting.
#include "grid.cuh"
#include "lists.cuh"

constexpr int THREADS = 512;

// What is known about the slots that one watches.
struct Claim {
  double dist;  // the distance to `near`, or else a lower bound on all of them
  double rest;  // a lower bound on all but `near`, which spares a search when `near` only moves a little
  int slot;
  int near;  // or NOBODY
  u32 key;
  u32 near_key;  // or 0
};
constexpr int CLAIM_DOUBLES = 4;
static_assert(sizeof(Claim) == CLAIM_DOUBLES * sizeof(double), "the host sizes the claims and the boards by this");

__device__ inline Claim bound_only(double bound, int slot, u32 key) { return {bound, bound, slot, NOBODY, key, 0}; }
__device__ inline Claim no_claim() { return bound_only(infinity(), NOBODY, 0); }

// The first-ranked claim, with the other's distance folded into its `rest`.
__device__ inline Claim lower(Claim x, Claim y) {
  i64 x_level = level_of(x.dist), y_level = level_of(y.dist);
  bool x_wins = x_level != y_level ? x_level < y_level : x.key != y.key ? x.key < y.key : x.near_key < y.near_key;
  Claim winner = x_wins ? x : y;
  winner.rest = fmin(winner.rest, x_wins ? y.dist : x.dist);
  return winner;
}

__device__ inline Claim lowest_in_warp(Claim claim) {
  for (int step = WARP / 2; step; step /= 2) {
    auto other = [=](auto value) { return __shfl_xor_sync(ALL_LANES, value, step); };
    claim = lower(claim, {other(claim.dist), other(claim.rest), other(claim.slot), other(claim.near), other(claim.key),
                          other(claim.near_key)});
  }
  return claim;
}

// Called by a whole warp.
__device__ inline Claim lowest_of(const Claim* claims, int count) {
  Claim lowest = no_claim();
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
  Claim lowest = kind < 2 ? lowest_of(claims[kind], THREADS) : no_claim();
  if (gridDim.x > 1) {
    if (kind < 2 && lane_id() == 0) board[kind * gridDim.x + blockIdx.x] = lowest;
    sync_grid(barrier);
    if (kind < 2) lowest = lowest_of(board + kind * gridDim.x, gridDim.x);
  }
  if (kind < 2 && lane_id() == 0) winners[kind] = lowest;
  __syncthreads();
  first = winners[0];
  second = winners[1];
}

// A third slot's claim after a merge that leaves it `distance` from the merged cluster, which has this `key`.
__device__ inline Claim revised(Claim claim, const Merge& merge, u32 key, double distance) {
  bool watched = claim.key < key;
  if (claim.near != merge.kept && claim.near != merge.gone)
    return watched ? lower(claim, {distance, claim.dist, claim.slot, merge.kept, claim.key, key}) : claim;
  if (watched && (level_of(distance) <= level_of(claim.dist) || level_of(distance) < level_of(claim.rest)))
    return {distance, claim.rest, claim.slot, merge.kept, claim.key, key};
  return bound_only(claim.rest, claim.slot, claim.key);
}

// One warp for each of slots[first:stop], which writes its claim: from `lists` if they have `near`, or else by a search
// of all `count` live `slots`. `claims` is by position in `slots`.
extern "C" __global__ void __launch_bounds__(THREADS)
find_neighbours(View view, Lists lists, const int* slots, int count, int first, int stop, double* claims) {
  if (first + warp_in_grid() >= stop) return;
  int slot = slots[first + warp_in_grid()];
  u32 key = lists.keys[slot];
  Claim claim = no_claim();
  if (lists.near) {
    int near = lists.near[slot];
    claim = bound_only(lists.dist[slot], slot, key);
    if (near != NOBODY && key < lists.keys[near]) claim.near = near, claim.near_key = lists.keys[near];
  } else {
#pragma unroll 4
    for (int i = lane_id(); i < count; i += WARP)
      if (int other = slots[i]; key < lists.keys[other])
        claim = lower(claim, {between(view, slot, other), infinity(), slot, other, key, lists.keys[other]});
    claim = lowest_in_warp(claim);
    claim.slot = slot, claim.key = key;
  }
  if (lane_id() == 0) ((Claim*)claims)[first + warp_in_grid()] = claim;
}

// Any grid of resident blocks; each of the `count` claims belongs to one thread throughout, and has the slot NOBODY
// once that is gone. Takes at most `steps` steps, and records their merges in `out`. outcome[0] gets the number of
// merges, and outcome[1] whether no pair below `ceiling` is left. `boards` holds 4 claims for each block.
extern "C" __global__ void __launch_bounds__(THREADS, 1)
merge_in_order(View view, Rule rule, double* sizes, u32* keys, double* all_claims, int count, double ceiling, int steps,
               Merges out, int* outcome, double* boards, GridBarrier barrier) {
  Claim* claims = (Claim*)all_claims;
  int row = NOBODY;  // the slot that this step searches from, and its key
  u32 key = 0;
  Merge merge = {NOBODY, NOBODY, 0, 0, 0};  // the merge into it that this step carries out, if any
  int merged = 0;
  for (int step = 0;; step++) {
    bool merging = merge.kept != NOBODY;
    Claim nearest = no_claim(), best = no_claim(), *own = nullptr;
    for (i64 i = thread_in_grid(); i < count; i += gridDim.x * THREADS) {
      Claim claim = claims[i];
      if (claim.slot == NOBODY) continue;
      if (claim.slot == merge.gone) claims[i].slot = NOBODY;
      if (claim.slot == row) own = claims + i;
      if (claim.slot == row || claim.slot == merge.gone) continue;
      bool watched = row != NOBODY && key < claim.key;
      if (merging || watched) {
        double distance = merging ? distance_to_merged(view, rule, merge, claim.slot, sizes[claim.slot])
                                  : between(view, row, claim.slot);
        if (watched) nearest = lower(nearest, {distance, infinity(), row, claim.slot, key, claim.key});
        if (merging) claims[i] = claim = revised(claim, merge, key, distance);
      }
      best = lower(best, claim);
    }

    // A fast block may post its next result while a slow one still reads this board, so two boards take turns.
    lowest_in_grid(nearest, best, (Claim*)boards + step % 2 * 2 * gridDim.x, barrier);
    nearest.slot = row, nearest.key = key;
    if (own) *own = nearest;
    best = lower(best, nearest);
    bool finished = ranked(best.dist, best.near_key) >= ceiling;
    if (finished || step == steps) {
      if (thread_in_grid() == 0) outcome[0] = merged, outcome[1] = finished;
      return;
    }

    key = best.key;
    if (best.near == NOBODY) {
      row = best.slot;
      merge.kept = merge.gone = NOBODY;
      continue;
    }
    row = min(best.slot, best.near);
    int gone = max(best.slot, best.near);
    merge = {row, gone, best.dist, sizes[row], sizes[gone]};
    if (warp_in_grid() == 0) begin_merge(view, merge);
    sync_grid(barrier);  // everyone has read the old sizes, and sees the merged centre
    if (thread_in_grid() == 0) {
      join_sizes(merge, sizes);
      keys[row] = key;
      out.kept[merged] = merge.kept;
      out.gone[merged] = merge.gone;
      out.height[merged] = merge.height;
    }
    merged++;
  }
}
