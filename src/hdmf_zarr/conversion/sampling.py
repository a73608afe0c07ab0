"""What all of an array would come to, from some of its blocks."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hdmf_zarr.model import grid
from hdmf_zarr.model.grid import MIB, Shape
from hdmf_zarr.plan.trials import GOLDEN

# For an array that is all of its file. One that is a small part gets fewer samples, since the errors even out.
_MIN_SAMPLES, _MAX_SAMPLES = 48, 400
_STANDARD_ERROR = 0.02


class Measure(NamedTuple):
    nbytes: float
    seconds: float
    #: Every block was looked at.
    is_whole: bool = True


def sample_block(shape: Shape, chunks: Shape, dtype: np.dtype) -> Shape:
    """Whole chunks, enough of them to be worth a read."""
    return grid.group_chunks(shape, chunks, min(1024, max(1, MIB // grid.nbytes(chunks, dtype))))


def extrapolate(count: int, measure: Callable[[int], tuple[int, int]], total: float, share: float) -> Measure:
    """``measure`` gives a block's weight and its stored bytes, and all ``count`` blocks weigh ``total``.

    The blocks are spread evenly, at a step that no period in the data shares, and are the same on every run. The more
    they differ, the more are taken. ``share`` is the array's part of its file.
    """
    fewest, most = (min(count, max(2, math.ceil(limit * share))) for limit in (_MIN_SAMPLES, _MAX_SAMPLES))
    step = next(n for n in range(round(count * GOLDEN), 2 * count + 2) if math.gcd(n, count) == 1)
    started, found = time.perf_counter(), list[tuple[int, int]]()
    for turn in range(most):
        found.append(measure((count // 2 + turn * step) % count))
        if len(found) >= fewest and (len(found) == count or _error(found, count) * math.sqrt(share) < _STANDARD_ERROR):
            break
    scale = 1 if len(found) == count else total / max(1, sum(weight for weight, _ in found))
    return Measure(sum(size for _, size in found) * scale, (time.perf_counter() - started) * scale, len(found) == count)


def _error(found: list[tuple[int, int]], count: int) -> float:
    """The standard error of the estimate, as a part of it."""
    weights, sizes = np.array(found, float).T
    if not (weights.any() and sizes.any()):
        return math.inf
    misses = sizes - weights * sizes.sum() / weights.sum()
    return float(misses.std(ddof=1) / sizes.mean() * math.sqrt(1 / len(found) - 1 / count))
