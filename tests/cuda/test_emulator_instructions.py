"""The interpreter's instructions against NumPy and Python. On a GPU, these check what we take PTX to mean."""

import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.cuda import emulated
from tests.cuda.emulator import KernelFault
from tests.cuda.marks import on_the_emulator

LANES = np.arange(32)
EDGES = [0, 1, 2, 31, 32, 255, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**63 - 1, 2**63, 2**64 - 1]


def evaluated(xp, kind, expressions, *inputs):
    """Return each C++ expression's values, of the NumPy type `kind`, with one thread for each of the inputs x and y."""
    name = {np.uint64: "unsigned long long", np.float64: "double"}[kind]
    lines = "".join(f"out[{row} * blockDim.x + i] = {text};\n" for row, text in enumerate(expressions))
    code = f"""
    using u32 = unsigned int; using u64 = unsigned long long; using i64 = long long; using T = {name};
    extern "C" __global__ void evaluate(T* out, const T* xs, const T* ys) {{
      int i = threadIdx.x;
      T x = xs[i], y = ys[i];
      {lines}
    }}"""
    out = xp.empty((len(expressions), len(inputs[0])), kind)
    xp.RawKernel(code, "evaluate")((1,), (len(inputs[0]),), (out, *(xp.asarray(np.array(x, kind)) for x in inputs)))
    return dict(zip(expressions, out.get().tolist(), strict=True))


def signed(value, bits):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def low(value):
    return value % 2**32


def byte(value, position):
    return value >> 8 * position & 255


INTEGERS = {
    "x * y + 7": lambda x, y: x * y + 7,
    "__umul64hi(x, y)": lambda x, y: x * y >> 64,
    "__mul64hi(x, y)": lambda x, y: signed(x, 64) * signed(y, 64) >> 64,
    "__mulhi((int)x, (int)y)": lambda x, y: signed(x, 32) * signed(y, 32) >> 32,
    "(i64)(int)x * (int)y": lambda x, y: signed(x, 32) * signed(y, 32),
    "x / (y | 1)": lambda x, y: x // (y | 1),
    "(i64)x % (i64)(y / 2 + 1)": lambda x, y: (-1) ** (x >= 2**63) * (abs(signed(x, 64)) % (y // 2 + 1)),
    "(i64)x >> y % 64": lambda x, y: signed(x, 64) >> y % 64,
    "(u32)x << y % 32": lambda x, y: low(x << y % 32),
    "min((int)x, (int)y)": lambda x, y: min(signed(x, 32), signed(y, 32)),
    "(signed char)x + (short)y": lambda x, y: signed(x, 8) + signed(y, 16),
    "(u32)x >> 5 & 1023": lambda x, y: x >> 5 & 1023,
    "__popcll(x) + 100 * __clzll(x) + 10000 * __ffsll(x)": lambda x, y: (
        x.bit_count() + 100 * (64 - x.bit_length()) + 10000 * (x & -x).bit_length()
    ),
    "__brev(x)": lambda x, y: int(f"{low(x):032b}"[::-1], 2),
    "__funnelshift_l(x, x >> 32, y)": lambda x, y: low(x << y % 32 >> 32),
    "__byte_perm(x, y, 0x2740)": lambda x, y: byte(x, 0) | byte(y, 0) << 8 | byte(y, 3) << 16 | byte(x, 2) << 24,
    "__dp4a((int)x, (int)y, -5)": lambda x, y: sum(signed(byte(x, k), 8) * signed(byte(y, k), 8) for k in range(4)) - 5,
    "__dp4a((u32)x, (u32)y, 5u)": lambda x, y: sum(byte(x, k) * byte(y, k) for k in range(4)) + 5,
}


def test_integers(cuda):
    random = np.random.default_rng(0).integers(0, 2**64, (100, 2), np.uint64).tolist()
    pairs = [(x, y) for x in EDGES for y in EDGES] + random
    for text, found in evaluated(cuda.xp, np.uint64, INTEGERS, *zip(*pairs, strict=True)).items():
        assert found == [INTEGERS[text](x, y) % 2**64 for x, y in pairs], text


FLOATS = {
    "pow(fabs(x), y)": lambda x, y: abs(x) ** y,
    "sin(1e15 * x)": lambda x, y: np.sin(1e15 * x),  # reduces its argument in a called function, with carries
    "exp(y) + log(fabs(x))": lambda x, y: np.exp(y) + np.log(abs(x)),
    "fmin(x, y)": np.fmin,
    "fmax(x, y)": np.fmax,
    "copysign(x, fmin(y, 1.0))": lambda x, y: np.copysign(x, np.fmin(y, 1)),
    "rint(x) + 8 * floor(y)": lambda x, y: np.rint(x) + 8 * np.floor(y),
    "(x < y) + 2 * !(x >= y) + 4 * (x != y)": lambda x, y: (x < y) + 2 * ~(x >= y) + 4 * (x != y),
    "__double2int_rz(fmin(1e9 * x, 1e10))": lambda x, y: np.trunc(np.fmin(1e9 * x, 2**31 - 1).clip(-(2**31))),
    "(float)x * 1e-30f * 1e-10f": lambda x, y: np.where(np.isfinite(x), 0, x),  # CuPy flushes subnormal float32
}


def test_floats(cuda):
    x, y = np.random.default_rng(0).normal(0, 3, (2, 64))
    x[:5], y[:5] = [np.nan, 1, 2.5, 3.5, -np.inf], [1, np.nan, 2.5, 0, 2]
    for text, found in evaluated(cuda.xp, np.float64, FLOATS, x, y).items():
        with np.errstate(invalid="ignore"):
            assert_allclose(found, FLOATS[text](x, y), rtol=1e-14, err_msg=text)


def test_directed_rounding_brackets_the_exact_value(cuda):
    x, y = np.random.default_rng(0).normal(size=(2, 32))
    expressions = "__dmul_rd(x, y)", "__dmul_ru(x, y)", "x * y", "__double2float_rd(x)", "__double2float_ru(x)"
    down, up, nearest, single_down, single_up = evaluated(cuda.xp, np.float64, expressions, x, y).values()
    for a, b, below, above in zip(x, y, down, up, strict=True):
        assert below < Fraction(a) * Fraction(b) < above == math.nextafter(below, math.inf)
    assert_array_equal(nearest, x * y)
    assert ((single_down < x) & (x < single_up)).all()


def test_every_half_converts_both_ways(cuda):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    assert_array_equal(cuda.asarray(halves).astype(np.float32).get(), halves.astype(np.float32))
    steps = np.sort(halves[np.isfinite(halves)].astype(np.float32))
    middles = (steps[1:] + steps[:-1]) / 2
    values = np.concatenate([steps, middles, np.nextafter(middles, 0), np.float32([65519, 65520, -np.inf, np.nan])])
    with np.errstate(over="ignore"):
        assert_array_equal(cuda.asarray(values).astype(np.float16).get(), values.astype(np.float16))


WARPS = {
    "__shfl_sync(~0u, x, 5 * i, 8)": lambda x: x[LANES // 8 * 8 + 5 * LANES % 8],
    "__shfl_up_sync(~0u, x, 3, 16)": lambda x: x[LANES - 3 * (LANES % 16 >= 3)],
    "__shfl_down_sync(~0u, x, 3)": lambda x: x[LANES + 3 * (LANES < 29)],
    "__shfl_xor_sync(i < 16 ? 0xffff : 0xffff0000, x, 6)": lambda x: x[LANES ^ 6],
    "__ballot_sync(~0u, x % 2)": lambda x: (x % 2) @ 2**LANES,
    "i % 4 ? 0 : __ballot_sync(0x11111111, x % 2)": lambda x: (LANES % 4 == 0) * ((x[::4] % 2) @ 2 ** LANES[::4]),
    "__all_sync(~0u, x < 9) + 2 * __all_sync(~0u, x) + 4 * __any_sync(~0u, x == 0)": lambda x: 5,
    "__match_any_sync(~0u, x)": lambda x: (x[:, None] == x) @ 2**LANES,
    "__syncthreads_count(x > 2) + 100 * __syncthreads_or(x) + 1000 * __syncthreads_and(x)": lambda x: sum(x > 2) + 100,
}


def test_warps(cuda):
    x = np.random.default_rng(0).integers(0, 6, 32)
    for text, found in evaluated(cuda.xp, np.uint64, WARPS, x, x).items():
        assert_array_equal(found, WARPS[text](x), err_msg=text)


def tensor_product(xp, a, b, c):
    """Return ``a @ b.T + c`` from one `mma`, whose registers are filled as the PTX manual lays out."""
    rows, depth = a.shape
    kinds = "f32.f16.f16.f32" if a.dtype == np.float16 else f"s32.{a.dtype.kind}8.{b.dtype.kind}8.s32".replace("i", "s")
    a_words, b_words, c_words = (matrix.view(np.uint32) for matrix in (a, b, c))
    quad, member = np.divmod(LANES, 4)
    tops, spans = range(0, rows, 8), range(0, b_words.shape[1], 4)
    cells = [(top + quad, 2 * member + side) for top in tops for side in range(2)]
    registers = [
        [c_words[cell] for cell in cells],
        [a_words[top + quad, span + member] for span in spans for top in tops],
        [b_words[quad, span + member] for span in spans],
    ]
    numbers = iter(range(sum(map(len, registers))))
    sums, left, right = ("{" + ", ".join(f"%{next(numbers)}" for _ in matrix) + "}" for matrix in registers)
    words = xp.asarray(np.concatenate(registers))
    operands = ", ".join(f'"+r"(words[{32 * i} + threadIdx.x])' for i in range(len(words)))
    instruction = f"mma.sync.aligned.m{rows}n8k{depth}.row.col.{kinds} {sums}, {left}, {right}, {sums};"
    code = f'extern "C" __global__ void multiply(unsigned* words) {{ asm volatile("{instruction}" : {operands}); }}'
    xp.RawKernel(code, "multiply")((1,), (32,), (words,))
    result = np.empty_like(c)
    for cell, values in zip(cells, words.get().view(c.dtype), strict=False):
        result[cell] = values
    return result


def need_capability(cuda, least):
    if cuda.card.capability < least:
        pytest.skip(f"needs compute capability {least / 10}")


@pytest.mark.parametrize(
    ("rows", "depth", "left", "right", "capability"),
    [(8, 16, "i1", "i1", 75), (16, 16, "u1", "i1", 80), (16, 32, "i1", "i1", 80), (16, 32, "i1", "u1", 80)],
)
def test_integer_tensor_cores_are_exact(cuda, on_gpu, rows, depth, left, right, capability):
    need_capability(cuda, capability * on_gpu)
    rng = np.random.default_rng(0)
    a, b = (rng.integers(0, 256, (count, depth)).astype(kind) for count, kind in ((rows, left), (8, right)))
    c = rng.integers(-(2**30), 2**30, (rows, 8), np.int32)
    assert_array_equal(tensor_product(cuda.xp, a, b, c), a.astype(int) @ b.T.astype(int) + c)


@pytest.mark.parametrize(("depth", "capability"), [(8, 75), (16, 80)])
def test_tensor_cores_keep_to_the_error_bound_and_the_emulators_nearly_reach_it(cuda, on_gpu, depth, capability):
    need_capability(cuda, capability * on_gpu)
    rng = np.random.default_rng(0)
    a, b = (rng.normal(size=(count, depth)).astype(np.float16) for count in (16, 8))
    c = rng.normal(size=(16, 8)).astype(np.float32)
    exact, magnitudes = a.astype(float) @ b.T + c, abs(a).astype(float) @ abs(b.T) + abs(c)
    share = (exact - tensor_product(cuda.xp, a, b, c)) / (depth * 2.0**-22 * magnitudes)
    assert abs(share).max() < 1
    assert on_gpu or share.min() > 0.9


@on_the_emulator
@pytest.mark.parametrize("value", [2.0**-15, np.inf])
def test_tensor_cores_refuse_what_the_bound_does_not_cover(value):
    with emulated():
        import cupy

        halves = np.full((16, 8), value, np.float16)
        with pytest.raises(KernelFault, match="neither zero nor normal"):
            tensor_product(cupy, halves, np.ones((8, 8), np.float16), np.zeros((16, 8), np.float32))
