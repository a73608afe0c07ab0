"""Text that Zarr's UTF-8 cannot hold, escaped so that it comes back.

A byte that is not UTF-8 is stored as the private-use character U+10FF00 plus its value. So are the
bytes of a real character in that range, and a final NUL, which a fixed-width field would drop.
"""

import re

import numpy as np

_ESCAPE_BASE = 0x10FF00
_NEEDS_ESCAPE = re.compile("[\ud800-\udfff\U0010ff00-\U0010ffff]|\0\\Z")
_SUSPECT = re.compile("[\ud800-\udfff\U0010ff00-\U0010ffff]")
_ESCAPED = re.compile("([\U0010ff00-\U0010ffff])")


def as_text(value: str | bytes) -> str | bytes:
    """``str``, or ``bytes`` where the value is not UTF-8."""
    if isinstance(value, str):
        return str.__str__(value)  # a subclass, such as an enum, may print as something else
    try:
        return value.decode()
    except UnicodeDecodeError:
        return bytes(value)


def as_bytes(value: str | bytes) -> bytes:
    return value.encode(errors="surrogateescape") if isinstance(value, str) else value


def object_array(items: list, shape: tuple[int, ...]) -> np.ndarray:
    return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)


def text_array(values: np.ndarray) -> np.ndarray:
    """Any array of strings, bytes or NumPy times as an object array that follows ``as_text``."""
    items = (values.astype(str) if values.dtype.kind == "M" else values).ravel().tolist()
    try:
        items = list(map(bytes.decode, items))
    except (TypeError, UnicodeDecodeError):
        items = [item if type(item) is str else as_text(item) for item in items]
    return object_array(items, values.shape)


def escape(value: str | bytes) -> str:
    text = value.decode(errors="surrogateescape") if isinstance(value, bytes) else value
    return _NEEDS_ESCAPE.sub(lambda found: "".join(chr(_ESCAPE_BASE + byte) for byte in as_bytes(found[0])), text)


def unescape(text: str) -> str | bytes:
    parts = _ESCAPED.split(text)
    if len(parts) == 1:
        return text
    return as_text(
        b"".join(bytes([ord(part) - _ESCAPE_BASE]) if i % 2 else as_bytes(part) for i, part in enumerate(parts))
    )


def escape_all(values: np.ndarray) -> np.ndarray:
    items = values.ravel().tolist()
    try:
        joined = "".join(items)
    except TypeError:
        pass
    else:
        if "\0" not in joined and (joined.isascii() or not _SUSPECT.search(joined)):
            return values
    return object_array([escape(item) for item in items], values.shape)


def unescape_all(values: np.ndarray) -> np.ndarray:
    items = values.ravel().tolist()
    joined = "".join(items)
    if joined.isascii() or not _ESCAPED.search(joined):
        return values
    return object_array([unescape(item) for item in items], values.shape)
