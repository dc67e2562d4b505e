"""The checked launch lays arguments out as the compiler does, and refuses those that do not match."""

from types import SimpleNamespace

import numpy as np
import pytest

from gpuclust.backends.cuda import source
from gpuclust.backends.cuda.launch import kernel

ECHO = """
struct Inner {
  bool flag;
  double pair[2];
};
struct Outer {
  int small;
  const float* cells;
  bool other;
  Inner inner;
  int cells_width;
};
extern "C" __global__ void __launch_bounds__(32) echo(bool flag, Outer outer, i64 big, float half, double* out) {
  if (thread_in_grid() != 0) return;
  double seen[] = {double(flag), double(outer.small), outer.cells ? outer.cells[1] : -1.0, double(outer.other),
                   double(outer.inner.flag), outer.inner.pair[1], double(outer.cells_width), double(big), half};
  for (int i = 0; i < 9; i++) out[i] = seen[i];
}
"""


def echo(cuda, grid=1, extra=(), **changes):
    given = {"flag": True, "small": -3, "cells": cuda.xp.arange(6, dtype=np.float32).reshape(2, 3), "pair": (7, 8)}
    given |= {"big": 2**40, "half": 0.5, "out": cuda.xp.zeros(9)} | changes
    inner = SimpleNamespace(flag=True, pair=given["pair"])
    outer = SimpleNamespace(small=given["small"], cells=given["cells"], other=False, inner=inner)
    kernel("grid.cuh", "echo", ECHO)(grid, given["flag"], outer, given["big"], given["half"], given["out"], *extra)
    return given["out"].tolist()


def test_arguments_arrive_intact(cuda):
    assert echo(cuda) == [1, -3, 1, 0, 1, 8, 3, 2**40, 0.5]


def test_an_empty_grid_does_nothing(cuda):
    assert echo(cuda, grid=(4, 0)) == [0] * 9


MISTAKES = {
    "arity": (TypeError, "takes 5 arguments", lambda xp: {"extra": (1,)}),
    "dtype": (TypeError, "echo.outer.cells takes an array of float32", lambda xp: {"cells": xp.zeros(3)}),
    "host array": (TypeError, "device array", lambda xp: {"out": np.zeros(9)}),
    "strides": (ValueError, "contiguous", lambda xp: {"out": xp.zeros(18)[::2]}),
    "width": (OverflowError, "int32", lambda xp: {"small": 2**31}),
    "real for integer": (TypeError, "host integer", lambda xp: {"big": 1.0}),
    "device scalar": (TypeError, "host number", lambda xp: {"half": xp.zeros(())}),
    "integer for bool": (TypeError, "host bool", lambda xp: {"flag": 1}),
    "short array": (ValueError, "2 values", lambda xp: {"pair": (1,)}),
    "tall grid": (ValueError, "limits", lambda xp: {"grid": (1, 65536)}),
    "negative grid": (ValueError, "limits", lambda xp: {"grid": -1}),
}


@pytest.mark.parametrize(("error", "message", "changes"), MISTAKES.values(), ids=MISTAKES)
def test_mistakes_are_refused(cuda, error, message, changes):
    with pytest.raises(error, match=message):
        echo(cuda, **changes(cuda.xp))


def test_a_block_beyond_the_limit_is_refused(cuda):
    with pytest.raises(ValueError, match="at most 1024"):
        kernel("grid.cuh", "wide", 'extern "C" __global__ void __launch_bounds__(2048) wide() {}')


@pytest.mark.parametrize(
    "code", ["__global__ void f(int x) {}", 'extern "C" __global__ void __launch_bounds__(32) f(long x) {}']
)
def test_a_declaration_that_cannot_be_checked_is_refused(code):
    with pytest.raises(SyntaxError):
        source.signatures(code)
