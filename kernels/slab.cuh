// A run of the clusters' points, laid end to end: those of some whole clusters, or some of one cluster's.

struct Slab {
  const int* points;
  const int* owners;  // for each point, its cluster's position, counted from `first_owner`
  const i64* edges;   // cluster c has the points from edges[c] to edges[c + 1], counted from `first_point`
  int first_owner;
  i64 first_point;
  int points_width;
  int edges_width;
};

__device__ inline int cluster_of(const Slab& slab, int point) { return slab.owners[point] - slab.first_owner; }

// For slabs of one run of clusters: whether a tile has no pair whose cluster across comes after its cluster down.
__device__ inline bool below_diagonal(const Slab& down, const Slab& across, int top, int left) {
  return across.owners[min(left + TILE, across.points_width) - 1] <= down.owners[top];
}
