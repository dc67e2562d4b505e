"""Host arrays of twice the precision of float64, each value the sum of a high and a low part (Dekker 1971).

Magnitudes must stay below about 1e290. Nothing here may be compiled with fused or reordered arithmetic.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numba.extending import register_jitable

from gpuclust.core.jit import OPTIONS, kernel

_SPLITTER = 2.0**27 + 1
_GRID = 256  # angles per radian whose sines and cosines are tabulated
LARGEST_ANGLE = 8  # radians


@register_jitable(**OPTIONS)
def _two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """The rounded sum, and exactly what rounding took."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@register_jitable(**OPTIONS)
def _halves(a: Any) -> tuple[Any, Any]:
    """Two parts of 26 bits, whose products are exact."""
    scaled = _SPLITTER * a
    high = scaled - (scaled - a)
    return high, a - high


@register_jitable(**OPTIONS)
def _two_product(a: Any, b: Any) -> tuple[Any, Any]:
    (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


@kernel
def _add_product(high: np.ndarray, low: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(high)):
        highs, lows = out[0, i], out[1, i]
        for k in range(len(matrix)):
            x, x_low = high[i, k], low[i, k]
            for c in range(len(highs)):
                product, lost = _two_product(x, matrix[k, c])
                highs[c], carried = _two_sum(highs[c], product)
                lows[c] += lost + carried + x_low * matrix[k, c]


@dataclass(frozen=True)
class Doubled:
    """The right operand of an operator may also be a number or a plain array."""

    high: np.ndarray  # the nearest float64
    low: np.ndarray

    @classmethod
    def of(cls, value: Any) -> "Doubled":
        return value if isinstance(value, cls) else cls(np.asarray(value, np.float64), np.zeros(np.shape(value)))

    def __getitem__(self, at: Any) -> "Doubled":
        return Doubled(self.high[at], self.low[at])

    def __add__(self, other: Any) -> "Doubled":
        other = Doubled.of(other)
        total, lost = _two_sum(self.high, other.high)
        return Doubled(*_two_sum(total, lost + (self.low + other.low)))

    def __sub__(self, other: Any) -> "Doubled":
        other = Doubled.of(other)
        return self + Doubled(-other.high, -other.low)

    def __mul__(self, other: Any) -> "Doubled":
        other = Doubled.of(other)
        product, lost = _two_product(self.high, other.high)
        return Doubled(*_two_sum(product, lost + (self.high * other.low + self.low * other.high)))

    def __truediv__(self, other: Any) -> "Doubled":
        """Of two float64 values, both parts are correctly rounded, so equal ratios give equal bits."""
        other = Doubled.of(other)
        quotient = self.high / other.high
        product, lost = _two_product(quotient, other.high)
        remainder = ((self.high - product) - lost) + (self.low - quotient * other.low)
        return Doubled(*_two_sum(quotient, remainder / other.high))

    def __matmul__(self, matrix: np.ndarray) -> "Doubled":
        out = np.zeros((2, len(self.high), matrix.shape[1]))
        _add_product(*map(np.ascontiguousarray, (self.high, self.low, matrix)), out)
        return Doubled(*_two_sum(*out))

    def sqrt(self) -> "Doubled":
        """Of positive values."""
        root = Doubled.of(np.sqrt(self.high))
        return root + (self - root * root).high / (2 * root.high)

    def row_sums(self) -> "Doubled":
        """As a column."""
        if (width := self.high.shape[1]) == 1:
            return self
        half = width // 2
        sums = (self[:, :half] + self[:, half : 2 * half]).row_sums()
        return sums + self[:, -1:] if width % 2 else sums


def column_stack(*columns: Doubled) -> Doubled:
    return Doubled(np.column_stack([part.high for part in columns]), np.column_stack([part.low for part in columns]))


def _turned(first: tuple[Doubled, Doubled], second: tuple[Doubled, Doubled]) -> tuple[Doubled, Doubled]:
    """The sine and cosine of a sum of two angles, from their own."""
    return first[0] * second[1] + first[1] * second[0], first[1] * second[1] - first[0] * second[0]


def _of_small(angles: np.ndarray) -> tuple[Doubled, Doubled]:
    """The sine and cosine to about 1e-25, for at most half a step of the grid."""
    squares = Doubled.of(angles) * angles
    z = squares.high
    sines = Doubled.of(angles) + angles * z * (-1 / 6 + z * (1 / 120 - z / 5040))
    return sines, Doubled(-0.5 * z, -0.5 * squares.low) + z * z * (1 / 24 + z * (-1 / 720 + z / 40320)) + 1.0


@cache
def _on_grid() -> tuple[Doubled, Doubled]:
    halvings = 24
    turn = _of_small(np.arange(-LARGEST_ANGLE * _GRID, LARGEST_ANGLE * _GRID + 1) / _GRID / 2**halvings)
    for _ in range(halvings):
        sines = turn[0] * turn[1] * 2.0
        turn = sines, Doubled.of(1.0) - turn[0] * turn[0] * 2.0
    return turn


def sine_and_cosine(angles: np.ndarray) -> tuple[Doubled, Doubled]:
    """For magnitudes up to LARGEST_ANGLE."""
    steps = np.rint(angles * _GRID)
    (sines, cosines), at = _on_grid(), steps.astype(np.intp) + LARGEST_ANGLE * _GRID
    return _turned((sines[at], cosines[at]), _of_small(angles - steps / _GRID))
