// The tensor-core instruction of kernels/screen_mma.cuh, with the register layout of the PTX manual. Its sums are
// nearly as low as docs/gpu-search.md allows, which is the worst case for a lower bound on a distance.
#ifndef SCHEDULER

namespace emulator {

inline double half_value(unsigned long long word, int index) {
  unsigned half = word >> 16 * index & 0xffff, exponent = half >> 10 & 31;
  if (half == 0) return 0.0;
  if (exponent == 0 || exponent == 31) fault("tensor cores were given a half that is neither zero nor normal", 0);
  return bits<float>((half & 0x8000) << 16 | (exponent + 112) << 23 | (half & 0x3ff) << 13);
}

__noinline__ inline void mma(int line, float (&sums)[4], unsigned upper, unsigned lower, unsigned target) {
  int quad = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
  double rows[2][8];
  meet_warp(line, ~0u, (unsigned long long)lower << 32 | upper);
  for (int i = 0; i < 16; i++) rows[i / 8][i % 8] = half_value(lane_values[4 * quad + i % 8 / 2], i / 8 * 2 + i % 2);
  meet_warp(line, ~0u, target);
  for (int i = 0; i < 4; i++) {
    double sum = sums[i], magnitude = fabs(sum);
    for (int k = 0; k < 8; k++) {
      double product = rows[i / 2][k] * half_value(lane_values[4 * (2 * member + i % 2) + k / 2], k % 2);
      sum += product, magnitude += fabs(product);
    }
    sums[i] = sum - 7.5 * 0x1p-22 * magnitude;
  }
}

}  // namespace emulator

#define mma_m16n8k8(...) emulator::mma(__LINE__, __VA_ARGS__)

#endif
