"""Comparing what two IOs read, through hdmf's builders alone. The HDF5 backend is the judge."""

import h5py
import numpy as np
from hdmf.build import Builder, DatasetBuilder, GroupBuilder, LinkBuilder, ReferenceBuilder


def path_of(builder):
    return "" if builder.parent is None else f"{path_of(builder.parent)}/{builder.name}"


def plain(value):
    """A value as nested lists of Python scalars, with each builder as its path and NaN as a word."""
    if isinstance(value, ReferenceBuilder):
        value = value.builder
    if isinstance(value, Builder):
        return ("reference", path_of(value))
    if isinstance(value, h5py.Empty):
        return "empty"
    if isinstance(value, np.ndarray | np.generic) and not isinstance(value, np.str_ | np.bytes_):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return "nan" if isinstance(value, float) and value != value else value


def values_of(builder):
    data = builder.data
    if hasattr(data, "__getitem__") and getattr(data, "shape", None):
        data = data[:] if data.shape[0] else np.zeros(data.shape)
    if isinstance(data, np.ndarray | np.generic) and data.dtype.kind in "biufc" and data.size:
        return str(data.dtype.newbyteorder("=")), data.shape, data.astype(data.dtype.newbyteorder("=")).tobytes()
    return plain(data)


def contents(builder, path=""):
    """All that is under a builder, as a flat dict that can be compared."""
    if isinstance(builder, LinkBuilder):
        return {path: ("link", path_of(builder.builder))}
    found = {f"{path}@{name}": plain(value) for name, value in builder.attributes.items()}
    found[path] = values_of(builder) if isinstance(builder, DatasetBuilder) else "group"
    if isinstance(builder, GroupBuilder):
        for name, member in (builder.groups | builder.datasets | builder.links).items():
            found |= contents(member, f"{path}/{name}")
    return found


def assert_same_contents(actual, expected):
    """Each side is an open IO, or what ``contents`` gave."""
    actual, expected = (
        side if isinstance(side, dict) else contents(side.read_builder()) for side in (actual, expected)
    )
    unequal = [
        key
        for key in sorted(actual.keys() | expected.keys())
        if actual.get(key, "absent") != expected.get(key, "absent")
    ]
    assert not unequal, [
        f"{key}: {actual.get(key, 'absent')!r:.150} != {expected.get(key, 'absent')!r:.150}" for key in unequal[:5]
    ]
