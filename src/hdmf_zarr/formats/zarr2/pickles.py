"""Reading a pickle as plain data.

``pickle.Unpickler`` is not used, even with a ``find_class`` of our own: it would still let a file allocate any amount
of memory, overflow the C stack by hashing nested tuples, and call ``__setstate__`` on whatever it was given.
"""

import struct
from collections.abc import Callable
from typing import Any

from hdmf_zarr.formats.zarr2.pickled_types import Factory, Unfinished, find_global, refusal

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
