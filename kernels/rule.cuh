// Linkage rules. The generated code that follows this header defines, from gpuclust/rules.py,
//   double update(double ac, double bc, double ab, double na, double nb, double nc, double beta)
//   Summary summary(double na, double nb, double spread_a, double spread_b, double square)
//   constexpr bool ORDINAL
#include "merges.cuh"

struct Rule {
  double beta;
};

struct Summary {
  double share;
  double spread;
  double divisor;
};

// One merge, with the sizes that its two parts had before it.
struct Merge {
  int kept;
  int gone;
  double height;
  double kept_size;
  double gone_size;
};

__device__ inline Merge merge_at(const Merges& merges, int t, const double* sizes) {
  int kept = merges.kept[t], gone = merges.gone[t];
  return {kept, gone, merges.height[t], sizes[kept], sizes[gone]};
}

__device__ inline void join_sizes(const Merge& merge, double* sizes) {
  sizes[merge.kept] = merge.kept_size + merge.gone_size;
  sizes[merge.gone] = 0;
}

__device__ inline double update(double ac, double bc, double ab, double na, double nb, double nc, double beta);

// The distance from a merged cluster to a third one of `size`, given the distances from its two parts.
__device__ inline double after(const Rule& rule, const Merge& merge, double from_kept, double from_gone, double size) {
  return update(from_kept, from_gone, merge.height, merge.kept_size, merge.gone_size, size, rule.beta);
}
