// Tensor-core products: of halves, summed in single precision, and of signed bytes, summed exactly.
//
// Lanes come in quads. For a product of 16 rows and 8 targets, lane t of quad q supplies two words of rows q (`upper`)
// and q + 8 (`lower`) and the same words of target q. It holds the sums of those two rows with targets 2t and 2t + 1.
// Each function is called by a whole warp.

constexpr int QUAD = 4;
constexpr int QUADS = WARP / QUAD;

__device__ __forceinline__ void add_products(float (&sums)[4], const u32* upper, const u32* lower, const u32* target) {
#if __CUDA_ARCH__ >= 800
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(upper[0]), "r"(lower[0]), "r"(upper[1]), "r"(lower[1]), "r"(target[0]), "r"(target[1]));
#else
#pragma unroll
  for (int i = 0; i < 2; i++)
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(upper[i]), "r"(lower[i]), "r"(target[i]));
#endif
}

__device__ __forceinline__ void add_products(int (&sums)[4], const u32* upper, const u32* lower, const u32* target) {
#if __CUDA_ARCH__ >= 800
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(upper[0]), "r"(lower[0]), "r"(upper[1]), "r"(lower[1]), "r"(target[0]), "r"(target[1]));
#else
#pragma unroll
  for (int i = 0; i < 4; i++)
    asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+r"(sums[i % 2 * 2]), "+r"(sums[i % 2 * 2 + 1])
        : "r"((i % 2 ? lower : upper)[i / 2]), "r"(target[i / 2]));
#endif
}
