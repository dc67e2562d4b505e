"""The emulator finds the faults that it is there to find."""

import numpy as np
import pytest

from tests.cuda import emulated
from tests.cuda.emulator import KernelFault, UnknownPtxError, interpreter
from tests.cuda.marks import ON_THE_EMULATOR

pytestmark = ON_THE_EMULATOR

BOTH_ORDERS = pytest.mark.parametrize("reverse", [False, True], ids=["forward", "reversed"])
THREADS = np.arange(64)

KERNELS = r"""
#define KERNEL(name) extern "C" __global__ void name(int* out, int safe)
constexpr unsigned ALL_LANES = 0xffffffff;

__device__ void meet_grid(int* arrivals) {
  __syncthreads();
  if (threadIdx.x == 0) {
    atomicAdd(arrivals, 1);
    while (*(volatile int*)arrivals < gridDim.x) __nanosleep(0);
  }
  __syncthreads();
}

KERNEL(across_warps) {
  __shared__ int cells[64];
  cells[threadIdx.x] = threadIdx.x;
  if (safe) __syncthreads();
  out[threadIdx.x] = cells[threadIdx.x ^ 32];
}
KERNEL(across_lanes) {
  __shared__ int cells[64];
  cells[threadIdx.x] = threadIdx.x;
  if (safe > 0) __syncwarp();
  out[threadIdx.x] = cells[threadIdx.x ^ abs(safe)];
}
KERNEL(across_blocks) {
  __shared__ int own;
  if (threadIdx.x == 0) own = out[blockIdx.x] = blockIdx.x + 1;
  if (safe) meet_grid(out + 63);
  if (threadIdx.x == 0) out[8 + blockIdx.x] = 10 * own + out[(blockIdx.x + 1) % gridDim.x];
}
KERNEL(take_tickets) { out[1 + blockIdx.x * 31 + threadIdx.x % 31] = atomicAdd(out, 1); }
KERNEL(unset_shared) {
  __shared__ volatile int cells[64];
  if (blockIdx.x == safe) cells[threadIdx.x] = 1;
  else out[threadIdx.x] = cells[threadIdx.x];
}

KERNEL(early_exit) {
  if (threadIdx.x < 40) __syncthreads();
}
KERNEL(two_barriers) {
  if (threadIdx.x < 32) out[0] = __syncthreads_count(safe);
  else __syncthreads();
}
KERNEL(missing_lane) {
  if (threadIdx.x > 0) out[0] = __shfl_sync(ALL_LANES, 1, 1);
}
KERNEL(outside_the_mask) {
  if (threadIdx.x < 16) out[0] = __shfl_sync(0xffff, safe, 16);
}
KERNEL(missing_block) {
  if (blockIdx.x > 0) meet_grid(out + 63);
}
KERNEL(write_past_the_end) { out[threadIdx.x + 1] = 0; }
KERNEL(write_before_the_start) { out[(int)threadIdx.x - 1] = 0; }
KERNEL(read_past_the_end) { out[0] = out[threadIdx.x + 1]; }
KERNEL(past_shared_memory) {
  __shared__ volatile int cells[64];
  cells[threadIdx.x + safe] = 0;
}
KERNEL(null_pointer) { out[0] = *(int*)(long long)out[0]; }
KERNEL(misaligned) { *(float4*)(out + safe) = float4{1, 2, 3, 4}; }
KERNEL(divide_by_zero) { out[0] = 7 / out[1]; }
KERNEL(trapped) { __trap(); }
KERNEL(endless) {
  while (*(volatile int*)out == 0) {}
}
KERNEL(narrow_index) { ((char*)out)[safe * (1 << 30) + (int)threadIdx.x] = 1; }
KERNEL(wide_index) { ((char*)out)[safe * (1LL << 30) + threadIdx.x] = 1; }
KERNEL(unknown_instruction) { asm volatile("pmevent 1;"); }
KERNEL(unknown_modifier) { asm volatile("add.sat.s32 %0, %1, %1;" : "=r"(out[0]) : "r"(safe)); }
KERNEL(unknown_register) { out[0] = clock(); }
"""


def launch(name, out, safe=1, blocks=1, threads=64):
    import cupy

    kernel = cupy.RawModule(code=KERNELS).get_function(name).kernel
    kernel((blocks,), (threads,), (out, np.int32(safe)), enable_cooperative_groups=True)


def run(name, reverse=False, **settings):
    with emulated(reverse=reverse):
        import cupy

        out = cupy.zeros(64, np.int32)
        launch(name, out, **settings)
        return out.get()


@BOTH_ORDERS
def test_a_missing_block_barrier_changes_the_answer(reverse):
    assert np.array_equal(run("across_warps", reverse), THREADS ^ 32)
    assert not np.array_equal(run("across_warps", reverse, safe=0), THREADS ^ 32)


@BOTH_ORDERS
@pytest.mark.parametrize("distance", [1, 2, 4, 8, 16])
def test_a_missing_warp_barrier_changes_the_answer(reverse, distance):
    assert np.array_equal(run("across_lanes", reverse, safe=distance), THREADS ^ distance)
    assert not np.array_equal(run("across_lanes", reverse, safe=-distance), THREADS ^ distance)


@BOTH_ORDERS
def test_resident_blocks_meet_and_keep_their_own_shared_memory(reverse):
    assert run("across_blocks", reverse, blocks=3)[8:11].tolist() == [12, 23, 31]
    assert run("across_blocks", reverse, safe=0, blocks=3)[8:11].tolist() != [12, 23, 31]


def test_the_two_orders_are_opposite_and_alternate():
    forward, backward = (run("take_tickets", reverse, blocks=2, threads=31)[1:63] for reverse in (False, True))
    assert np.array_equal(forward + backward, np.full(62, 61))
    with emulated():
        import cupy

        for expected in forward, backward, forward:
            out = cupy.zeros(64, np.int32)
            launch("take_tickets", out, blocks=2, threads=31)
            assert np.array_equal(out.get()[1:63], expected)


@BOTH_ORDERS
def test_fresh_memory_is_poisoned(reverse):
    assert (abs(run("unset_shared", reverse, safe=int(reverse), blocks=2)) > 10**7).all()
    with emulated(reverse=reverse):
        import cupy

        cupy.zeros(1001)  # which a pool would hand out again
        assert not (abs(cupy.empty(1001).get()) < 1e300).any()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("early_exit", r"divergent barrier.*threadIdx.x < 40"),
        ("two_barriers", "divergent barrier"),
        ("missing_lane", "divergent warp"),
        ("outside_the_mask", "reads a lane outside its mask"),
        ("missing_block", "deadlock"),
        ("write_past_the_end", r"wrote outside an array of 256 bytes, at byte 256 \(thread 63 .*threadIdx.x \+ 1"),
        ("write_before_the_start", r"wrote outside an array of 256 bytes, at byte -4 \(thread 0 "),
        ("read_past_the_end", "read outside an array"),
        ("past_shared_memory", "wrote outside shared memory of 256 bytes"),
        ("null_pointer", "illegal address"),
        ("misaligned", "misaligned"),
        ("divide_by_zero", "division by zero"),
        ("trapped", "trap"),
        ("endless", "does not end"),
    ],
)
def test_a_fault_is_an_exception_and_the_gpu_goes_on(name, message, monkeypatch):
    monkeypatch.setattr(interpreter, "MOST_JUMPS", 10**5)
    with pytest.raises(KernelFault, match=f"^{name}: .*{message}"):
        run(name, blocks=2)
    assert np.array_equal(run("across_warps"), THREADS ^ 32)


def test_a_position_past_2_to_the_31_needs_64_bits():
    with emulated(memory=2**33):
        import cupy

        out = cupy.empty(2**31 + 64, np.uint8)
        launch("wide_index", out, safe=2)
        assert out[-64:].get().all()
        with pytest.raises(KernelFault):
            launch("narrow_index", out, safe=2)


def test_freed_memory_is_out_of_bounds():
    with emulated():
        import cupy

        out = cupy.zeros(64, np.int32)
        launch("across_warps", out)
        address = np.uint64(out.data.ptr)
        del out
        with pytest.raises(KernelFault):
            launch("across_warps", address)


def test_a_copy_past_the_end_is_a_fault():
    with emulated():
        import cupy

        out = cupy.zeros(64, np.int32)
        with pytest.raises(KernelFault, match="not within one device allocation"):
            out.data.copy_to_host(np.empty(65, np.int32).ctypes.data, 260)


@pytest.mark.parametrize(("grid", "block"), [((1,), (1025,)), ((1, 65536), (32,))])
def test_a_launch_beyond_the_limits_is_refused(grid, block):
    with emulated():
        import cupy

        with pytest.raises(KernelFault, match="outside the limits"):
            cupy.RawKernel(KERNELS, "trapped")(grid, block, (np.uint64(0), np.int32(0)))


@pytest.mark.parametrize(
    ("name", "text"),
    [("unknown_instruction", "pmevent 1"), ("unknown_modifier", "add.sat.s32"), ("unknown_register", "%clock")],
)
def test_unknown_ptx_is_named(name, text):
    with pytest.raises(UnknownPtxError, match=f"does not know the PTX instruction '[^']*{text}"):
        run(name)
