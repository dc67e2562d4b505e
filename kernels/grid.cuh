// A barrier across all the blocks of a grid. A kernel that takes one is launched cooperatively, so the
// driver either keeps every block resident or refuses the launch.

struct GridBarrier {
  u32* arrivals;  // one counter, zero before its first launch
};

// Every thread of the grid calls this. Global writes made before it are visible to every thread after it, provided
// that they are not read through a `const __restrict__` pointer, which may use the non-coherent cache.
__device__ inline void sync_grid(GridBarrier barrier) {
  __syncthreads();
  if (gridDim.x == 1) return;
  if (threadIdx.x == 0) {
    // The blocks add up to 2^31 together, so the top bit flips exactly when the last one arrives.
    constexpr u32 PHASE = 0x80000000u;
    __threadfence();
    u32 before = atomicAdd(barrier.arrivals, blockIdx.x == 0 ? PHASE - (gridDim.x - 1) : 1u);
    while (((before ^ *(volatile u32*)barrier.arrivals) & PHASE) == 0) __nanosleep(0);
    __threadfence();
  }
  __syncthreads();
}
