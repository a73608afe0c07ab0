"""Comparing HDF5 files, types included, with h5py alone."""

import h5py
import numpy as np

from hdmf_zarr import convert
from tests.support.hdf5 import hdf5_file


def there_and_back(folder, fill, **options):
    """A file that ``fill`` has filled, and the one that comes back from its store."""
    convert(hdf5_file(folder / "in.h5", fill), folder / "store.zarr")
    convert(folder / "store.zarr", folder / "out.h5", **options)
    return folder / "in.h5", folder / "out.h5"


def type_of(dtype):
    if dtype.names:
        return [(name, type_of(dtype[name])) for name in dtype.names]
    if dtype.subdtype:
        return type_of(dtype.base), dtype.shape
    if (text := h5py.check_string_dtype(dtype)) is not None:
        return tuple(text)
    if (element := h5py.check_vlen_dtype(dtype)) is not None:
        return "ragged", type_of(element)
    return dtype.str, h5py.check_enum_dtype(dtype), h5py.check_ref_dtype(dtype)


def plain(value, file):
    if isinstance(value, h5py.Reference):
        if not value or not isinstance(value, h5py.RegionReference):
            return file[value].name if value else None
        return file[value].name, file[value][value].tolist()
    if isinstance(value, np.ndarray | np.generic):
        if not value.dtype.hasobject:
            return value.shape, value.tobytes() if not value.dtype.names else repr(value.tolist())
        value = value.tolist()
    return [plain(item, file) for item in value] if isinstance(value, list | tuple) else value


def described(path):
    """Every link, value and type in a file, as a flat dict."""
    found = {}
    with h5py.File(path) as file:

        def note(name):
            link = file.get(name, getlink=True) if name != "/" else h5py.HardLink()
            if not isinstance(link, h5py.HardLink):
                found[name] = link.path, getattr(link, "filename", None)
                return
            node = file[name]
            is_dataset = isinstance(node, h5py.Dataset)
            found[name] = (type_of(node.dtype), node.shape, plain(node[()], file)) if is_dataset else "group"
            for key, value in node.attrs.items():
                # One string of variable length comes back as UTF-8 even if it was marked ASCII, and reads the same.
                kind = "text" if isinstance(value, str) else type_of(node.attrs.get_id(key).dtype)
                found[f"{name}@{key}"] = kind, plain(value, file)

        note("/")
        file.visit_links(note)
    return found


def assert_same_file(actual, expected):
    actual, expected = described(actual), described(expected)
    unequal = sorted(key for key in actual.keys() | expected.keys() if actual.get(key) != expected.get(key))
    assert not unequal, [f"{key}: {actual.get(key)!r:.200} != {expected.get(key)!r:.200}" for key in unequal[:5]]


def layout_of(path, name="data"):
    with h5py.File(path) as file:
        dataset = file[name]
        return dataset.chunks, dataset.compression, dataset.compression_opts, dataset.shuffle


def raw_chunks(path, name="data"):
    with h5py.File(path) as file:
        dataset = file[name].id
        corners = [dataset.get_chunk_info(number).chunk_offset for number in range(dataset.get_num_chunks())]
        return {corner: dataset.read_direct_chunk(corner) for corner in corners}


def values_in(path, name="data"):
    with h5py.File(path) as file:
        return file[name][()]
