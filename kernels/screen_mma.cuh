// Tensor-core products of half-precision pairs, summed in single precision.
//
// Lanes come in quads. For a product of 16 rows and 8 targets, lane t of quad q supplies columns of rows q (`upper`)
// and q + 8 (`lower`) and the same columns of target q. It holds the sums of those two rows with targets 2t and 2t + 1.

#ifdef __CUDA_ARCH__
__device__ __forceinline__ void mma_m16n8k8(float (&sums)[4], u32 upper, u32 lower, u32 target) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(upper), "r"(lower), "r"(target));
}
#endif

// Called by a whole warp: adds 16 columns, of which each lane supplies two pairs.
__device__ __forceinline__ void add_products(float (&sums)[4], const u32* upper, const u32* lower, const u32* target) {
#if __CUDA_ARCH__ >= 800
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(upper[0]), "r"(lower[0]), "r"(upper[1]), "r"(lower[1]), "r"(target[0]), "r"(target[1]));
#else
  mma_m16n8k8(sums, upper[0], lower[0], target[0]);
  mma_m16n8k8(sums, upper[1], lower[1], target[1]);
#endif
}
