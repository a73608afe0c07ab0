"""A program that uses hdmf-zarr 0.14's API and notes what each call gives. It runs on either implementation."""

import json
import os
import sys
import warnings

import h5py
import numpy as np
import zarr
from hdmf.build import DatasetBuilder, GroupBuilder, LinkBuilder
from hdmf.data_utils import DataChunkIterator
from hdmf.spec import NamespaceCatalog
from zarr.codecs import BloscCodec, TransposeCodec, ZstdCodec

from hdmf_zarr import ZarrDataIO, ZarrIO, backend, utils

VALUES = np.arange(20).reshape(10, 2)


def outcome(call):
    """The result and the warnings of a call, or its error, with the working directory left out."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = repr(call())
        except ValueError as error:
            result = f"ValueError: {error}"
        except TypeError:
            result = "TypeError"
    messages = [str(item.message) for item in caught if "shards" in str(item.message) or "cached" in str(item.message)]
    return " ".join([result, *messages]).replace(os.getcwd(), "")


def wrappers():
    for settings in [
        {},
        {"compressors": True},
        {"compressors": False},
        {"compressors": ZstdCodec(level=2), "chunks": [5, 2], "shards": [10, 2], "fillvalue": 3},
        {"filters": (TransposeCodec(order=(1, 0)),)},
        {"compressors": "gzip"},
        {"shards": (10, 2)},
        {"shards": "auto"},
        {"shards": "big", "chunks": (5, 2)},
        {"shards": (7, 2), "chunks": (5, 2)},
        {"shards": (10,), "chunks": (5, 2)},
    ]:
        yield outcome(lambda settings=settings: ZarrDataIO(VALUES, **settings).io_settings)
    with h5py.File("file.h5", "w") as file:
        for name, options in {"plain": {}, "packed": {"compression": "gzip", "shuffle": True, "fillvalue": 3}}.items():
            dataset = file.create_dataset(name, data=VALUES, **options)
            yield outcome(lambda dataset=dataset: ZarrDataIO.from_h5py_dataset(dataset).io_settings)


def direct_writes():
    io = ZarrIO("store", "w")
    yield outcome(lambda: (io.path, io.abspath, io.source, io.mode, io.is_remote()))
    builders = [
        DatasetBuilder("plain", VALUES),
        DatasetBuilder("chunked", ZarrDataIO(VALUES, chunks=(-1, 1), fillvalue=-1, compressors=BloscCodec(clevel=3))),
        DatasetBuilder("declared", [1, 2], dtype="float"),
        DatasetBuilder("streamed", DataChunkIterator(VALUES, buffer_size=3)),
    ]
    arrays = [io.write_dataset(io._file, builder) for builder in builders]
    yield outcome(lambda: [(array.name, array.shape, array.dtype.name, array[:].tolist()) for array in arrays])
    yield outcome(lambda: (arrays[1].chunks, arrays[1].fill_value, arrays[1].compressors[0].to_dict()))
    yield outcome(lambda: io.write_dataset(io._file, builders[0]))
    group = io.write_group(io._file, GroupBuilder("group", attributes={"a": 1}))
    io.write_attributes(group, {"list": [1.5], "set": {3}, "bytes": b"x", "int": np.int8(3), "array": np.arange(2)})
    io.write_link(group, LinkBuilder(builders[0], "alias"))
    for node in (group, io._file["group"]):
        yield outcome(lambda node=node: sorted((name, value) for name, value in node.attrs.items() if name != "_LINKS"))
    yield outcome(lambda: [sorted(link.items()) for link in group.attrs["_LINKS"]])
    for reference in ("group", "/nothing", {"source": ".", "path": None}, '{"source": ".", "path": "/plain"}'):
        yield outcome(lambda reference=reference: io.resolve_ref(reference)[0])
    yield outcome(lambda: [(io.get_written(item), io.get_builder_disk_path(item)) for item in builders])
    io.close()
    yield outcome(lambda: io._file)
    yield outcome(lambda: io.load_namespaces_io(NamespaceCatalog()))
    yield outcome(lambda: ZarrIO.load_namespaces(NamespaceCatalog(), "store"))
    yield outcome(lambda: ZarrIO.load_namespaces(NamespaceCatalog(), "store", group))
    with ZarrIO("store", "r") as io:
        yield outcome(lambda: io.get_builder(io._file["group"]))
        yield outcome(lambda: io.export(io))
        yield outcome(lambda: [(item.location, item.source, item.maxshape) for item in [io.read_builder()["plain"]]])


def helpers():
    yield outcome(lambda: [ZarrIO.get_type(data) for data in ("a", [b"a"], [[1.0]], VALUES, np.array(3))])
    yield outcome(lambda: ZarrIO.get_type([]))
    yield outcome(lambda: [ZarrIO.can_read(path) for path in ("store", "store/plain", "file.h5", "nothing", None)])
    yield outcome(lambda: [utils.ZarrReference(), utils.ZarrReference("a", "/b"), backend.SUPPORTED_ZARR_STORES])
    group = zarr.open_group("specs", mode="w")
    yield outcome(lambda: utils.ZarrSpecWriter(group).write_namespace({"name": "lab"}, "namespace")[()])
    reader = utils.ZarrSpecReader(group)
    yield outcome(lambda: (reader.read_namespace("namespace"), reader.source, utils.get_store_path(group.store)))


def observations():
    return [*wrappers(), *direct_writes(), *helpers()]


if __name__ == "__main__":
    json.dump(observations(), sys.stdout)
