"""``==`` and the other comparisons of a lazy array."""

import operator
from collections.abc import Callable
from datetime import date, timedelta
from numbers import Number
from typing import Any

import numpy as np

from hdmf_zarr.errors import HdmfZarrError


class _Pairwise(np.ndarray):  # type: ignore[type-arg]
    """Two lazy arrays compared element by element. As a truth value, it says whether they are one array.

    That is what sets, ``in`` and hdmf's builders ask, and what h5py and zarr answer.
    """

    truth: bool | None = None

    def __bool__(self) -> bool:
        return bool(np.asarray(self)) if self.truth is None else self.truth

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def _elementwise(compare: Callable[[Any, Any], Any]) -> Any:
    def method(self: "Comparable", other: Any) -> Any:
        if not (
            isinstance(other, Number | str | bytes | list | tuple | range | date | timedelta)
            or hasattr(other, "__array__")
        ):
            return NotImplemented  # `data == None` must not read a recording
        if not isinstance(other, Comparable):
            return compare(np.asarray(self), other)
        if compare not in (operator.eq, operator.ne):
            return compare(np.asarray(self), np.asarray(other))
        truth = compare(self._identity(), other._identity())
        try:
            np.broadcast_shapes(self.shape, other.shape)
            result = np.asarray(compare(np.asarray(self), np.asarray(other))).view(_Pairwise)
        except (ValueError, TypeError) as error:
            if isinstance(error, HdmfZarrError):
                raise
            return truth  # their shapes or their types do not go together
        result.truth = truth
        return result if result.ndim else result[()]

    return method


class Comparable:
    """Compares as its values do, and hashes by the array that it stands for."""

    shape: Any

    def _identity(self) -> tuple[Any, ...]:
        raise NotImplementedError

    __eq__, __ne__ = _elementwise(operator.eq), _elementwise(operator.ne)
    __lt__, __le__ = _elementwise(operator.lt), _elementwise(operator.le)
    __gt__, __ge__ = _elementwise(operator.gt), _elementwise(operator.ge)

    def __hash__(self) -> int:
        return hash(self._identity())
