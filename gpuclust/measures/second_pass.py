"""The arithmetic that measures a pair of nearly proportional rows again, once their lengths or sums are known.

It is traced like any formula. The constants k[0] and k[1] bring the two rows to one scale, and k[2] and k[3] are then
the means of their difference and of their sum. Those need only be close: the last step takes out what they miss.
"""

import numpy as np

from gpuclust.measures.trace import Real

Reals = tuple[Real, ...]
TINY = 2.0**-1022
_NOISE = 2.0**-40  # of a total: a smaller remainder of it is taken for 0


def _halves(x: Real) -> Reals:
    """Two parts of 26 bits (Veltkamp). Their products are exact, so fusing one into a sum changes nothing."""
    scaled = x + x * 2.0**27
    high = scaled - (scaled - x)
    return high, x - high


def _difference(x: Real, a: Real, y: Real, b: Real, less: Real = 0.0) -> Real:
    """x a - y b - less, to about 1e-24 of the products."""
    (x_high, x_low), (a_high, a_low), (y_high, y_low), (b_high, b_low) = map(_halves, (x, a, y, b))
    first, second = x_high * a_high, y_high * b_high
    leading = first - second
    part = leading - first
    lost = (first - (leading - part)) - (second + part)
    middle = (x_high * a_low - y_high * b_low) + (x_low * a_high - y_low * b_high)
    return (leading - less) + ((lost + middle) + (x_low * a_low - y_low * b_low))


def _remainder(total: Real, part: Real) -> Real:
    return np.where(total - part > _NOISE * total, total - part, 0.0)


def angle_terms(x: Real, y: Real, column: Real, k: Reals) -> Reals:
    """The moments of the difference r and the sum s of the scaled rows, over the columns that both have."""
    unknown = np.isnan(x - y)
    r = np.where(unknown, 0.0, _difference(x, k[0], y, k[1], k[2]))
    s = np.where(unknown, 0.0, _difference(x, k[0], y, -k[1], k[3]))
    return column * (r * r), column * (r * s), column * (s * s), r, s, np.where(unknown, 0.0, 1.0)


def cosine(totals: Reals, k: Reals) -> Real:
    """1 - cos, as the squared chord less the part of it that comes from unequal lengths."""
    rr, rs, ss = totals[:3]
    first, second = (np.sqrt(np.maximum(0.25 * (ss + rr) + half, TINY)) for half in (0.5 * rs, -0.5 * rs))
    longer_by = rs / (first + second)
    return np.minimum(_remainder(rr, longer_by * longer_by) / (2.0 * (first * second)), 2.0)


def correlation(totals: Reals, k: Reals) -> Real:
    rr, rs, ss, r, s, count = totals
    return cosine((_remainder(rr, r * r / count), rs - r * s / count, ss - s * s / count), k)


def sparse_correlation(totals: Reals, k: Reals) -> Real:
    """Of k[4] columns, those that neither row stores are added in here."""
    rr, rs, ss, r, s, count = totals
    rest = k[4] - count
    products = rr + rest * (k[2] * k[2]), rs + rest * (k[2] * k[3]), ss + rest * (k[3] * k[3])
    return correlation((*products, r - rest * k[2], s - rest * k[3], k[4]), k)


def divergence(smaller: Real, larger: Real, whole: Real, difference: Real) -> Real:
    """x log(x / m) + y log(y / m) for their mean m. Those two cancel as x nears y, so there a series takes over."""
    t = difference / np.maximum(whole, TINY)
    direct = larger * np.log(1.0 + t) + smaller * np.log(np.maximum(1.0 - t, 1e-17))
    z = t * t
    series = whole * z * (1 / 2 + z * (1 / 12 + z * (1 / 30 + z * (1 / 56 + z * (1 / 90)))))
    return np.where(t < 0.05, series, direct)


def divergence_terms(x: Real, y: Real, column: Real, k: Reals) -> Reals:
    p, q, difference = x * k[0], y * k[1], _difference(x, k[0], y, k[1])
    smaller, larger = np.minimum(p, q), np.maximum(p, q)
    return divergence(smaller, larger, smaller + larger, abs(difference)), difference


def jensenshannon(totals: Reals, k: Reals) -> Real:
    """Shares whose sums differ by e, as rounding leaves them, add e**2 / 4 to the total."""
    return np.sqrt(0.5 * _remainder(totals[0], 0.25 * totals[1] * totals[1]))
