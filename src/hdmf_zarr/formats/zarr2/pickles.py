"""Reading a pickle as plain data.

``pickle.Unpickler`` is not used, even with a ``find_class`` of our own: it would still let a file allocate any amount
of memory, overflow the C stack by hashing nested tuples, and call ``__setstate__`` on whatever it was given.

Nothing that a pickle names is imported or called. NumPy's own ``__setstate__`` methods trust their arguments, to the
point of taking bytes for pointers, so dtypes and arrays are made here from parts that have been checked.
"""

import math
import struct
from collections.abc import Callable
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


_MARK, _STOP, _POP, _POP_MARK, _FRAME, _PROTO, _MEMOIZE = b"(.01\x95\x80\x94"
_BINGET, _LONG_BINGET, _BINPUT, _LONG_BINPUT = b"hjqr"
_BININT1, _SHORT_BINUNICODE, _EMPTY_LIST, _EMPTY_DICT = b"K\x8c]}"
_APPEND, _APPENDS, _SETITEM, _SETITEMS, _TUPLE = b"aesut"
_GLOBAL, _INST, _STACK_GLOBAL, _REDUCE, _NEWOBJ, _BUILD = b"ci\x93R\x81b"

_U8, _U32, _U64 = (struct.Struct(form) for form in ("<B", "<I", "<Q"))
_CONSTANTS: dict[int, Any] = {ord("N"): None, 0x88: True, 0x89: False, ord(")"): ()}
_NUMBERS = {ord("J"): struct.Struct("<i"), ord("M"): struct.Struct("<H"), ord("G"): struct.Struct(">d")}
_TUPLE_SIZES = {0x85: 1, 0x86: 2, 0x87: 3}
_MEMO_KEYS = {_LONG_BINGET: _U32, _BINPUT: _U8, _LONG_BINPUT: _U32}
_SIZED: dict[int, tuple[struct.Struct, Callable[[bytes], Any]]] = {
    ord("X"): (_U32, bytes.decode),
    0x8D: (_U64, bytes.decode),
    ord("C"): (_U8, bytes),
    ord("B"): (_U32, bytes),
    0x8E: (_U64, bytes),
    0x96: (_U64, bytes),
    0x8A: (_U8, lambda digits: int.from_bytes(digits, "little", signed=True)),
}


def load_pickle(data: bytes) -> Any:
    """The value in a pickle of protocol 3, 4 or 5, with NumPy arrays as ``Items``.

    A name that is not on the allow-list is an ``UnsafePickleCodecError``, and any other fault a ``ValueError``.
    """
    try:
        return _run(data, Factory(len(data)))
    except (LookupError, TypeError, OverflowError, struct.error) as error:
        raise ValueError("its pickle is truncated or malformed") from error


def _run(data: bytes, factory: Factory) -> Any:
    stack: list[Any] = []
    outer: list[list[Any]] = []
    memo: dict[int, Any] = {}
    at = 0
    # A row of a reference column is some twenty operations, so the common ones come first.
    while True:
        code = data[at]
        at += 1
        if code == _BINGET:
            stack.append(memo[data[at]])
            at += 1
        elif code == _MEMOIZE:
            memo[len(memo)] = stack[-1]
        elif code == _SHORT_BINUNICODE:
            start, at = at + 1, at + 1 + data[at]
            stack.append(data[start:at].decode())
        elif code == _BININT1:
            stack.append(data[at])
            at += 1
        elif code == _MARK:
            outer.append(stack)
            stack = []
        elif code in _CONSTANTS:
            stack.append(_CONSTANTS[code])
        elif code in _NUMBERS:
            stack += _NUMBERS[code].unpack_from(data, at)
            at += _NUMBERS[code].size
        elif code in _TUPLE_SIZES:
            stack.append(tuple(_take(stack, _TUPLE_SIZES[code])))
        elif code == _SETITEMS:
            items, stack = stack, outer.pop()
            _set_items(stack[-1], items)
        elif code in (_NEWOBJ, _REDUCE):
            arguments = stack.pop()
            stack[-1] = factory.call(stack[-1], arguments, len(memo))
        elif code in _MEMO_KEYS:
            (key,) = _MEMO_KEYS[code].unpack_from(data, at)
            at += _MEMO_KEYS[code].size
            if code == _LONG_BINGET:
                stack.append(memo[key])
            else:
                memo[key] = stack[-1]
        elif code in _SIZED:
            length, convert = _SIZED[code]
            start = at + length.size
            at = start + length.unpack_from(data, at)[0]
            stack.append(convert(data[start:at]))
        elif code in (_EMPTY_LIST, _EMPTY_DICT):
            stack.append([] if code == _EMPTY_LIST else {})
        elif code in (_APPENDS, _APPEND):
            items, stack = (stack, outer.pop()) if code == _APPENDS else ([stack.pop()], stack)
            list.extend(stack[-1], items)
        elif code == _SETITEM:
            items = _take(stack, 2)
            _set_items(stack[-1], items)
        elif code == _TUPLE:
            items, stack = stack, outer.pop()
            stack.append(tuple(items))
        elif code == _BUILD:
            state, begun = stack.pop(), stack[-1]
            stack[-1] = factory.finish(begun, state)
            if isinstance(begun, Unfinished) and memo.get(key := begun.memo_key) is begun:
                memo[key] = stack[-1]
        elif code == _STACK_GLOBAL:
            stack.append(find_global(*_take(stack, 2)))
        elif code in (_GLOBAL, _INST):
            module, name, _ = data[at : at + 512].split(b"\n", 2)
            at += len(module) + len(name) + 2
            stack.append(find_global(module.decode(), name.decode()))
        elif code in (_PROTO, _FRAME):
            at += 1 if code == _PROTO else 8
        elif code == _POP:
            stack.pop()
        elif code == _POP_MARK:
            stack = outer.pop()
        elif code == _STOP and len(stack) == 1 and not outer:
            return stack[0]
        else:
            raise _unknown_operation(code)


def _take(stack: list[Any], count: int) -> list[Any]:
    taken = stack[-count:]
    if len(taken) != count:
        raise IndexError
    del stack[-count:]
    return taken


def _set_items(mapping: Any, items: list[Any]) -> None:
    if type(mapping) is not dict:
        raise TypeError
    for position in range(0, len(items), 2):
        if type(key := items[position]) is not str:
            raise TypeError
        mapping[key] = items[position + 1]


def _unknown_operation(code: int) -> ValueError:
    import pickletools

    name = next((operation.name for operation in pickletools.opcodes if ord(operation.code) == code), "STOP")
    return ValueError("its pickle is malformed") if name == "STOP" else refusal(f"the operation {name}")
