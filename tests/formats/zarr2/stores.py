"""Zarr v2 stores in hdmf-zarr's conventions, written with numcodecs alone."""

import itertools
import json
import pickle

import h5py
import numcodecs
import numpy as np
from numcodecs.compat import ensure_bytes

from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.places.access import Access

BLOSC = {"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 1, "blocksize": 0}
PICKLE, JSON, UTF8 = {"id": "pickle", "protocol": 5}, {"id": "json2"}, {"id": "vlen-utf8"}
EPOCH = [{"name": "start", "dtype": "int32"}, {"name": "series", "dtype": "object"}]


def put(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))


def edit(path, **changes):
    put(path, json.loads(path.read_text()) | changes)


def group(folder, **attributes):
    put(folder / ".zgroup", {"zarr_format": 2})
    put(folder / ".zattrs", attributes)
    return folder


def array(folder, values, attributes=None, *, chunks=None, filters=(), compressor=BLOSC, **metadata):
    chunks = chunks or tuple(max(1, length) for length in values.shape)
    document = {
        "zarr_format": 2,
        "shape": values.shape,
        "chunks": chunks,
        "dtype": values.dtype.descr if values.dtype.names else values.dtype.str,
        "fill_value": 0,
        "order": "C",
        "filters": list(filters) or None,
        "compressor": compressor,
    } | metadata
    put(folder / ".zarray", document)
    put(folder / ".zattrs", attributes or {})
    for coords in itertools.product(*(range(-(-n // step)) for n, step in zip(values.shape, chunks, strict=True))):
        part = values[(*(slice(i * step, (i + 1) * step) for i, step in zip(coords, chunks, strict=True)), ...)]
        data = np.zeros(chunks, values.dtype, document["order"])
        data[(*map(slice, part.shape), ...)] = part
        for spec in [*filters, *([compressor] if compressor else [])]:
            data = (
                pickle.dumps(data, spec["protocol"])
                if spec["id"] == "pickle"
                else numcodecs.get_codec(spec).encode(data)
            )
        key = folder / (document.get("dimension_separator", ".").join(map(str, coords)) or "0")
        key.parent.mkdir(parents=True, exist_ok=True)
        key.write_bytes(ensure_bytes(data))
    return folder


def objects(*items):
    return np.fromiter(items, object, len(items))


def pointer(path, source=".", **fields):
    return {"source": source, "path": path, **fields}


def consolidate(store, without=None):
    names = (".zgroup", ".zarray", ".zattrs")
    found = {path.relative_to(store).as_posix(): path for path in store.rglob(".z*") if path.name in names}
    documents = {key: json.loads(path.read_text()) for key, path in found.items() if not without or without not in key}
    if without == "specifications":
        documents[".zattrs"].pop(".specloc")
    put(store / ".zmetadata", {"zarr_consolidated_format": 1, "metadata": documents})


def tree_and_skipped(store, **options):
    snapshot = open_snapshot(store, Access(), **options)
    return snapshot.tree, snapshot.skipped


def tree_of(store, **options):
    tree, skipped = tree_and_skipped(store, **options)
    assert not skipped
    return tree


def values_at(store, name="a"):
    return tree_of(store)[f"/{name}"].values()


def from_hdf5(source, store):
    """An NWB file as hdmf-zarr 0.13 stores it."""
    with h5py.File(source) as file:
        _copy_group(file, store)
        if "specifications" in file:
            edit(store / ".zattrs", **{".specloc": "specifications"})
    consolidate(store)
    return store


def _plain(value, file):
    if isinstance(value, h5py.Reference):
        return pointer(h5py.h5r.get_name(value, file.id).decode(), source_object_id=file.attrs["object_id"])
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist(), file)
    if isinstance(value, list | tuple):
        return type(value)(_plain(item, file) for item in value)
    return value.decode() if isinstance(value, bytes) else value


def _attributes(node):
    plain = {name: _plain(value, node.file) for name, value in node.attrs.items()}
    return {name: {"zarr_dtype": "object", "value": v} if isinstance(v, dict) else v for name, v in plain.items()}


def _copy_group(node, folder):
    links = {name: link for name in node if isinstance(link := node.get(name, getlink=True), h5py.SoftLink)}
    group(folder, **_attributes(node), zarr_link=[pointer(link.path, name=name) for name, link in links.items()])
    for name in node.keys() - links.keys():
        (_copy_group if isinstance(node[name], h5py.Group) else _copy_dataset)(node[name], folder / name)


def _copy_dataset(node, folder):
    values = np.asarray(node[()], node.dtype).reshape(node.shape or 1)
    declared, filters = values.dtype.name, []
    if values.dtype.names:
        declared = [
            {"name": name, "dtype": "str_" if h5py.check_string_dtype(field) else field.name}
            for name, (field, _) in node.dtype.fields.items()
        ]
    if values.dtype.hasobject:
        dtype = [(name, values.dtype[name].str) for name in values.dtype.names] if values.dtype.names else object
        values = np.array(_plain(values, node.file), dtype)
        is_text = h5py.check_string_dtype(node.dtype) is not None
        filters = [JSON if node.name.startswith("/specifications") else UTF8 if is_text else PICKLE]
        declared = "str" if is_text else declared
    attributes = _attributes(node) | {"zarr_dtype": declared if node.shape else "scalar"}
    array(folder, values, attributes, chunks=node.chunks, filters=filters)
