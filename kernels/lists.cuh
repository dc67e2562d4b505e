// Candidate lists. A warp works on one list at a time, with entry t in lane t.
#include "ties.cuh"

struct Lists {
  int* ids;
  double* low;
  int* near;
  double* dist;
  u32* keys;
  const double* floors;  // or null
  int ids_width;  // k, at most WARP
};

constexpr int NOBODY = -1;

struct Entry {
  double low;
  int id;
};

// A total order, so that a list does not depend on the order in which candidates were offered. No `low` is negative,
// so comparing their bits does as well, and spares the float64 units.
__device__ inline bool precedes(Entry x, Entry y) {
  i64 first = __double_as_longlong(x.low), second = __double_as_longlong(y.low);
  return first < second || (first == second && x.id < y.id);
}

__device__ inline Entry entry_of_lane(Entry entry, int lane) {
  return {__shfl_sync(ALL_LANES, entry.low, lane), __shfl_sync(ALL_LANES, entry.id, lane)};
}

// The same for entries that are packed into one word.
__device__ inline bool precedes(u64 x, u64 y) { return x < y; }
__device__ inline u64 entry_of_lane(u64 entry, int lane) { return __shfl_sync(ALL_LANES, entry, lane); }

// The k first of the candidates offered so far, in order.
template <class E> struct Ranking {
  E own;
  E last;  // entry k - 1, known to every lane
};

__device__ inline Ranking<Entry> empty_ranking(double ceiling) { return {{ceiling, NOBODY}, {ceiling, NOBODY}}; }

// Called by a whole warp: the ranking whose entries the lanes hold.
template <class E> __device__ inline Ranking<E> ranking_of(E own, int k) { return {own, entry_of_lane(own, k - 1)}; }

// Called by a whole warp: each lane offers one candidate if it is `valid`. No id may be offered twice.
template <class E> __device__ __forceinline__ void offer(Ranking<E>& ranking, int k, E candidate, bool valid) {
  while (u32 waiting = __ballot_sync(ALL_LANES, valid && precedes(candidate, ranking.last))) {
    int lane = __ffs(waiting) - 1;
    E entering = entry_of_lane(candidate, lane);
    E above = entry_of_lane(ranking.own, max(lane_id() - 1, 0));
    if (precedes(entering, ranking.own)) ranking.own = lane_id() > 0 && precedes(entering, above) ? above : entering;
    ranking.last = entry_of_lane(ranking.own, k - 1);
    valid = valid && lane_id() != lane;
  }
}

// This lane's entry of a row. Lanes beyond the list get padding that carries its bound.
__device__ inline Entry load_entry(const Lists& lists, i64 row) {
  int k = lists.ids_width;
  return {lists.low[row * k + min(lane_id(), k - 1)], lane_id() < k ? lists.ids[row * k + lane_id()] : NOBODY};
}

__device__ inline void store_entry(const Lists& lists, i64 row, int position, Entry entry) {
  if (position >= lists.ids_width) return;
  lists.low[row * lists.ids_width + position] = entry.low;
  lists.ids[row * lists.ids_width + position] = entry.id;
}

__device__ inline bool is_due(const Lists& lists, int row, double limit) {
  return lists.near[row] == NOBODY && ranked(lists.dist[row], lists.keys[row]) < limit;
}

// The distance between two slots, or a bound on it, raised to their floors.
__device__ inline double raised(const Lists& lists, int i, int j, double distance) {
  return lists.floors ? fmax(distance, fmax(lists.floors[i], lists.floors[j])) : distance;
}

// Whether two slots are one, or in one group. `groups` may be null.
__device__ inline bool together(const int* groups, int a, int b) { return groups ? groups[a] == groups[b] : a == b; }

// The live slot that `id` has become. `parents` may be null.
__device__ inline int live_slot(const int* parents, int id) {
  if (parents && id != NOBODY)
    while (parents[id] != id) id = parents[id];
  return id;
}

// Called by a whole warp: the first of lanes 0 to k - 1 whose `held` is this lane's `id`, or k if there is none.
__device__ inline int first_holder(int held, int k, int id) {
  int first = k;
  for (int lane = k - 1; lane >= 0; lane--)
    if (__shfl_sync(ALL_LANES, held, lane) == id) first = lane;
  return first;
}
