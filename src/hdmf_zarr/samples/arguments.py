"""Checks of the arguments that the readers share."""

import math
import numbers
from collections.abc import Iterable
from typing import Any


def whole_number(name: str, value: Any, minimum: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or value % 1 != 0 or value < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value!r:.80}")
    return int(value)  # type: ignore[call-overload]


def seconds(name: str, value: Any, *, positive: bool) -> float:
    if not isinstance(value, numbers.Real) or not math.isfinite(value) or (positive and value <= 0):
        raise ValueError(f"{name} must be a {'positive' if positive else 'finite'} time in seconds, not {value!r:.80}")
    return float(value)


def name_list(name: str, value: Any) -> list[str]:
    """Names in their order, each once. A lone name is not taken apart into letters."""
    found = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(item, str) for item in found):
        raise TypeError(f"{name} must be a list of names, not {value!r:.80}")
    return list(dict.fromkeys(found))
