"""The emulator finds the faults that it is there to find."""

import numpy as np
import pytest

from gpuclust.backends.cuda import source
from tests.cuda import emulated
from tests.cuda.marks import ON_THE_EMULATOR

pytestmark = ON_THE_EMULATOR

KERNELS = """
extern "C" __global__ void rotate(int* out, int safe) {
  __shared__ int cells[64];
  cells[threadIdx.x] = threadIdx.x;
  if (safe) __syncthreads();
  out[threadIdx.x] = cells[(threadIdx.x + 1) % 64];
}
extern "C" __global__ void relay(int* out, int safe) {
  __shared__ int own;
  if (threadIdx.x == 0) own = out[blockIdx.x] = blockIdx.x + 1;
  if (safe) sync_grid(GridBarrier{(u32*)out + 63});
  if (threadIdx.x == 0) out[8 + blockIdx.x] = 10 * own + out[(blockIdx.x + 1) % gridDim.x];
}
extern "C" __global__ void lanes(int* out, int) {
  int sum = threadIdx.x;
  for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(ALL_LANES, sum, step);
  int below = __shfl_up_sync(ALL_LANES, (int)threadIdx.x, 1, 16);
  out[threadIdx.x] = 10000 * sum + 100 * below + __popc(__ballot_sync(ALL_LANES, threadIdx.x % 4 == 0));
}
extern "C" __global__ void early_exit(int*, int) {
  if (threadIdx.x < 40) __syncthreads();
}
extern "C" __global__ void two_barriers(int*, int) {
  if (threadIdx.x < 32) __syncthreads();
  else __syncthreads();
}
extern "C" __global__ void missing_lane(int* out, int) {
  if (lane_id() > 0) out[0] = __shfl_sync(ALL_LANES, 1, 1);
}
extern "C" __global__ void missing_block(int* out, int) {
  if (blockIdx.x > 0) sync_grid(GridBarrier{(u32*)out + 63});
}
extern "C" __global__ void past_the_end(int* out, int) { out[threadIdx.x + 1] = 0; }
extern "C" __global__ void before_the_start(int* out, int) { out[(int)threadIdx.x - 1] = 0; }
extern "C" __global__ void null_pointer(int* out, int) { out[0] = *(int*)(i64)out[0]; }
extern "C" __global__ void misaligned(int* out, int) { *(float4*)(out + 1) = float4{1, 2, 3, 4}; }
"""


def run(name, safe=1, blocks=1, reverse=False):
    with emulated(reverse=reverse):
        import cupy

        module = cupy.RawModule(code=source.assemble("grid.cuh") + KERNELS)
        out = cupy.zeros(64, np.int32)
        module.get_function(name).kernel((blocks,), (64,), (out, np.int32(safe)), enable_cooperative_groups=True)
        return out.get()


@pytest.mark.parametrize("reverse", [False, True])
def test_a_missing_block_barrier_changes_the_answer(reverse):
    expected = np.roll(np.arange(64), -1)
    assert np.array_equal(run("rotate", reverse=reverse), expected)
    assert not np.array_equal(run("rotate", safe=0, reverse=reverse), expected)


@pytest.mark.parametrize("reverse", [False, True])
def test_resident_blocks_meet_and_keep_their_own_shared_memory(reverse):
    assert run("relay", blocks=3, reverse=reverse)[8:11].tolist() == [12, 23, 31]
    assert run("relay", safe=0, blocks=3, reverse=reverse)[8:11].tolist() != [12, 23, 31]


@pytest.mark.parametrize("reverse", [False, True])
def test_warp_collectives(reverse):
    thread = np.arange(64)
    sums = np.repeat(thread.reshape(2, 32).sum(axis=1), 32)
    assert np.array_equal(run("lanes", reverse=reverse), 10000 * sums + 100 * (thread - (thread % 16 > 0)) + 8)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("early_exit", r"divergent barrier.*threadIdx.x < 40"),
        ("two_barriers", "divergent barrier"),
        ("missing_lane", "divergent warp"),
        ("missing_block", "deadlock"),
        ("past_the_end", "wrote outside"),
        ("before_the_start", "wrote outside"),
        ("null_pointer", "illegal address"),
        ("misaligned", "misaligned"),
    ],
)
def test_faults_are_reported(name, message):
    with pytest.raises(AssertionError, match=message):
        run(name, blocks=2)
