"""The allow-list: what a pickle may name, and the plain values that stand for those names.

Nothing that a pickle names is imported or called. NumPy's own ``__setstate__`` methods trust their arguments, to the
point of taking bytes for pointers, so dtypes and arrays are made here from parts that have been checked.
"""

import math
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

from hdmf_zarr.errors import UnsafePickleCodecError
from hdmf_zarr.formats.zarr2.array_metadata import check_code_points, parse_shape, simple_dtype
from hdmf_zarr.model.grid import MIB, Shape
from hdmf_zarr.runtime.display import printable


@dataclass(frozen=True)
class Items:
    """The elements of an array in row-major order, as Python values. A row of a compound is a sequence."""

    shape: Shape
    flat: list[Any]


class Global(Enum):
    ARRAY_TYPE = auto()
    NEW_ARRAY = auto()
    ARRAY_FROM_BYTES = auto()
    SCALAR = auto()
    DTYPE = auto()
    MAPPING = auto()
    LABEL = auto()


ALLOWED = {
    "numpy.ndarray": Global.ARRAY_TYPE,
    "numpy.dtype": Global.DTYPE,
    "hdmf_zarr.utils.ZarrReference": Global.MAPPING,
    # h5py names these in the metadata of its dtypes. They can be mentioned, but not called.
    **dict.fromkeys(["builtins.str", "builtins.bytes", "h5py.h5r.Reference"], Global.LABEL),
    **{
        f"numpy.{core}.{name}": meaning
        for core in ("core", "_core")
        for name, meaning in [
            ("multiarray._reconstruct", Global.NEW_ARRAY),
            ("multiarray.scalar", Global.SCALAR),
            ("numeric._frombuffer", Global.ARRAY_FROM_BYTES),
        ]
    },
}


def refusal(what: str) -> UnsafePickleCodecError:
    return UnsafePickleCodecError(f"its pickle uses {printable(what[:200])}, which is not plain data and is never run")


def find_global(module: Any, name: Any) -> Global:
    if type(module) is not str or type(name) is not str:
        raise TypeError
    if (found := ALLOWED.get(f"{module}.{name}")) is None:
        raise refusal(f"{module}.{name}")
    return found


@dataclass(frozen=True)
class Unfinished:
    """An array, or a dtype with this ``code``, whose state comes later in the pickle."""

    code: str | None
    memo_key: int


class Factory:
    """Makes the values of one pickle. A pickle can use one large part many times, so the work is rationed."""

    def __init__(self, pickle_bytes: int) -> None:
        self._allowance = 8 * pickle_bytes + MIB

    def call(self, function: Any, arguments: Any, memo_key: int) -> Any:
        if function is Global.MAPPING and arguments == ():
            return {}
        match function, arguments:
            case Global.DTYPE, (str(code), _, _):
                return Unfinished(code, memo_key)
            case Global.NEW_ARRAY, (Global.ARRAY_TYPE, _, _):
                return Unfinished(None, memo_key)
            case Global.SCALAR, (np.dtype() as dtype, bytes(data)):
                return self._from_bytes(data, dtype, (), is_fortran=False).flat[0]
            case Global.SCALAR, (np.dtype(hasobject=True), Items(flat=[row])):
                return row
            case Global.ARRAY_FROM_BYTES, (bytes(data), np.dtype() as dtype, shape, "C" | "F" as order):
                return self._from_bytes(data, dtype, _shape(shape), is_fortran=order == "F")
        raise TypeError

    def finish(self, begun: Any, state: Any) -> Any:
        match begun, state:
            case Unfinished(code=None), (1, shape, np.dtype() as dtype, bool(is_fortran), bytes(data)):
                return self._from_bytes(data, dtype, _shape(shape), is_fortran=is_fortran)
            case Unfinished(code=None), (1, shape, np.dtype(), _, list(flat)) if len(flat) == math.prod(_shape(shape)):
                self._spend(len(flat))
                return Items(_shape(shape), flat.copy())
            case Unfinished(code=str(code)), tuple((_, "<" | ">" | "|" as order, None, None, *_)):
                return simple_dtype("|O" if code.startswith("O") else order + code[:32])
            case Unfinished(code=str()), tuple((_, _, None, tuple(names), dict(fields), int(size), *_)):
                return self._compound(names, fields, size)
        raise TypeError

    def _compound(self, names: tuple[Any, ...], fields: dict[str, Any], size: int) -> np.dtype:
        self._spend(len(names))
        formats, offsets = [], []
        for name in names:
            match fields[name] if type(name) is str else None:
                case (np.dtype(names=None) as field, int(offset)):
                    formats.append(field)
                    offsets.append(offset)
                case _:
                    raise TypeError
        if any(field.hasobject for field in formats):
            return np.dtype(object)  # such rows are pickled as tuples
        return np.dtype({"names": list(names), "formats": formats, "offsets": offsets, "itemsize": size})

    def _from_bytes(self, data: bytes, dtype: np.dtype, shape: Shape, *, is_fortran: bool) -> Items:
        count = math.prod(shape)
        self._spend(len(data) + count * len(dtype.names or "1"))
        if dtype.kind in "SU" and not dtype.itemsize:
            return Items(shape, [""] * count)
        if dtype.hasobject or len(data) != count * dtype.itemsize:
            raise TypeError
        values = np.frombuffer(data, dtype).reshape(shape, order="F" if is_fortran else "C")
        check_code_points(values)
        return Items(shape, values.ravel().tolist())

    def _spend(self, amount: int) -> None:
        self._allowance -= amount
        if self._allowance < 0:
            raise ValueError("its pickle expands to far more than it holds")


def _shape(lengths: Any) -> Shape:
    return parse_shape(list(lengths) if isinstance(lengths, tuple) else None)
