// Which rows `settle` works on, and which of their candidates count. Follows the code of a view.
#include "lists.cuh"

struct Request {
  const int* rows;
  const int* parents;   // or null
  const int* groups;    // or null
  const double* limit;  // or null; rows that are not due under it are left alone
  bool exact;           // an exact search has just filled the lists, so only the first rank counts, and proves itself
  int rows_width;
};

__device__ inline bool is_requested(const Request& request, const Lists& lists, int row) {
  return !request.limit || is_due(lists, row, *request.limit);
}

// Whether a view's `measure` gives only lower bounds. Settling then tightens the lists, and proves nothing.
template <class V> __device__ inline bool gives_bounds(const V&) { return false; }

// An entry's `low`, once its candidate has been measured.
__device__ inline double low_after(const View& view, double low, double measured, u32 key) {
  return gives_bounds(view) ? fmax(low, measured) : ranked(measured, key);
}

// Called by a whole warp: the live slot that this lane's entry stands for, or NOBODY if it is to be dropped.
__device__ inline int candidate_of(const Request& request, const Lists& lists, int row, Entry entry) {
  int slot = live_slot(request.parents, entry.id);
  bool repeated = first_holder(slot, lists.ids_width, slot) < lane_id();
  bool beaten = entry.low > __shfl_sync(ALL_LANES, entry.low, 0) && request.exact;
  return slot == NOBODY || repeated || beaten || together(request.groups, row, slot) ? NOBODY : slot;
}
