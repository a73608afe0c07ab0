"""Jobs whose every stored byte is fixed. Each takes the folder of pinned files, and the place to write to."""

import hashlib
import json
import struct
import zipfile
from functools import partial
from unittest import mock

import numpy as np
from hdmf.build import DatasetBuilder, GroupBuilder
from hdmf.data_utils import DataChunkIterator
from numcodecs import blosc, zstd
from pynwb import NWBHDF5IO

from hdmf_zarr import NWBZarrIO, ZarrDataIO, ZarrIO, convert, index_hdf5
from hdmf_zarr.codecs import equivalents
from hdmf_zarr.codecs.chain import serializer_for
from hdmf_zarr.formats.zarr3.array_metadata import ArrayMetadata
from hdmf_zarr.formats.zarr3.documents import FORMAT_VERSION
from hdmf_zarr.model import grid
from hdmf_zarr.model.json_values import dump_json
from hdmf_zarr.plan.trials import Sample

NUMBERS = (np.arange(60_000) * 7919 % 251).astype("i2").reshape(-1, 6)
ROW = np.dtype([("number", "i4"), ("label", object)])


def converted(source, pinned, out, **options):
    convert(pinned / source, out, **options)


def exported(pinned, out, reads=False):
    with NWBHDF5IO(pinned / "source.nwb", "r") as source, NWBZarrIO(out, "w") as io:
        io.export(source, source.read() if reads else None, {"link_data": False})


def indexed(pinned, out):
    index_hdf5(pinned / "source.nwb", out, source_location="source.nwb")


def written(pinned, out):
    arrays = {
        "plain": NUMBERS,
        "sharded": ZarrDataIO(NUMBERS, chunks=(500, 3), shards=(2000, 6)),
        "streamed": ZarrDataIO(DataChunkIterator(NUMBERS, buffer_size=700), chunks=(300, 6), shards=(1200, 6)),
        "reserved": ZarrDataIO(shape=(1000, 4), dtype="f4", chunks=(50, 4), shards=(200, 4), fillvalue=-1.0),
        "column": np.arange(5, dtype="u1"),
        "narrow": ZarrDataIO(np.arange(100, dtype="u1"), chunks=(10,), shards=(40,)),
        "text": ZarrDataIO([f"word {n}" for n in range(30)], chunks=(4,), shards=(16,)),
        "rows": np.array([(1, "a"), (2, "ü")], ROW),
        "empty": np.zeros(0),
    }
    with ZarrIO(out, "w") as io:
        io.write_builder(GroupBuilder("root", datasets=[DatasetBuilder(*item) for item in arrays.items()]))


def edited(pinned, out):
    written(pinned, out)
    with ZarrIO(out, "r+") as io:
        root = io._file
        root["plain"].append(NUMBERS[:7])
        root["plain"].attrs["unit"] = "V"
        root["sharded"][1990:2600:3, 4] = -5
        root["streamed"].resize((3333, 5))
        root["streamed"].resize((5000, 6))
        root["reserved"][[3, 460, 999]] = 2.5
        root["column"].append([300, 70_000])
        root["narrow"][50] = -1000
        root["text"][5] = "changed"
        root["text"].append(["more", b"\xff"])
        root["rows"].append([(3, "long " * 200)])
        root["empty"].append(["first"])


JOBS = {
    "keep.zarr": partial(converted, "source.nwb"),
    "none.zarr": partial(converted, "source.nwb", compression="none"),
    "recut.zarr": partial(converted, "source.nwb", compression="zstd", chunk_bytes=2000, shard_bytes=20_000),
    "packed.zarr.zip": partial(converted, "source.nwb"),
    "of-store.zarr": partial(converted, "store.zarr", compression="lz4"),
    "of-v2.zarr": partial(converted, "v2.zarr"),
    "of-index.zarr": partial(converted, "source.index"),
    "of-lindi.zarr": partial(converted, "source.lindi.json"),
    "exported.zarr": exported,
    "rebuilt.zarr": partial(exported, reads=True),
    "written.zarr": written,
    "edited.zarr": edited,
    "made.index": indexed,
    "made.lindi.json": indexed,
}


def run(name, pinned, out):
    """With compounds spelled as for the oldest zarr, so that the bytes are the same with any."""
    with mock.patch("hdmf_zarr.formats.zarr3.array_metadata.zarr_knows_struct", lambda: False):
        JOBS[name](pinned, out)


def first_default_compressors(node, chunks, stored):
    """What 323101d chose for the uncompressed numbers in these jobs. Today's choice is smaller, on purpose."""
    plain, shuffled = [equivalents.zstd(1)], [equivalents.blosc("zstd", 1, "shuffle", stored.itemsize)]
    size = grid.nbytes(node.shape, stored)
    if stored.kind in "OV":
        return plain
    if grid.nbytes(chunks, stored) <= 256 < size:
        return shuffled
    if stored.itemsize == 1 or (node.source is not None and size < 1 << 16):
        return plain
    if node.source is None:
        return shuffled
    block = grid.choose_chunks(node.shape, stored, min(1 << 16, grid.nbytes(chunks, stored)))
    middle = [count // 2 for count in grid.grid_shape(node.shape, block)]
    sample = Sample([node.source.read(grid.block_region(middle, block, node.shape))])
    sizes = [sample.size([serializer_for(stored), *option]) for option in (plain, shuffled)]
    return plain if sizes[0] < 0.95 * sizes[1] else shuffled


def digest(data):
    return hashlib.sha256(data).hexdigest()[:12]


def compressors_digest():
    """Differs where another release of Zstandard or Blosc gives other bytes for the same values."""
    data = NUMBERS.tobytes()
    by_blosc = [blosc.compress(NUMBERS, name, level, 1) for name in (b"zstd", b"lz4") for level in (1, 3, 5)]
    return digest(b"".join([*by_blosc, zstd.compress(data, 1), zstd.compress(data, 0)]))


def contents(path):
    """The bytes under each key. An index records when its source's inode changed, which no archive can keep."""
    if path.is_dir():
        return {file.relative_to(path).as_posix(): file.read_bytes() for file in path.rglob("*") if file.is_file()}
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            return {name: archive.read(name) for name in archive.namelist()}
    data = path.read_bytes()
    if path.suffix == ".json":
        header, blobs = json.loads(data), b""
        sources = header["hdmf_zarr"]["sources"]
    else:
        end = 40 + struct.unpack_from("<Q", data, 12)[0]
        header, blobs = json.loads(zstd.decompress(data[40 : end - 4])), data[end:]
        sources = header["sources"]
    for source in sources:
        del source["changed"]
    return {"header": json.dumps(header, sort_keys=True).encode(), "blobs": blobs}


def in_format_1(store):
    """Without what format 2 adds: notes in the documents, and a table in each shard."""

    def stripped(document):
        notes = document["attributes"].get("_HDMF_ZARR", {})
        for holder, names in (notes, ("digest", "nodes", "history")), (notes.get("chunks", {}), ("shape", "checksums")):
            for name in names:
                holder.pop(name, None)
        if "format" in notes:
            document["attributes"]["_HDMF_ZARR"] = document["attributes"].pop("_HDMF_ZARR") | {"format": 1}
        document.get("consolidated_metadata", {}).pop("hdmf_zarr_objects", None)
        for inner in document.get("consolidated_metadata", {}).get("metadata", {}).values():
            stripped(inner)
        return document

    def older(key, data):
        if key.endswith("zarr.json"):
            return dump_json(stripped(json.loads(data))).encode()
        array = store.get(key.rpartition("/")[0] + "/zarr.json")
        sharding = array and ArrayMetadata.from_document(json.loads(array)).sharding
        return data[: -sharding.tail_size] + data[-sharding.index_size :] if sharding else data

    return {key: older(key, data) for key, data in store.items()}


def digests(path, store_format=FORMAT_VERSION):
    """One digest of all bytes, and one of the keys and the metadata, which no compressor has a say in."""
    older = sorted(in_format_1(stored := contents(path)).items())
    found = older if store_format == 1 else sorted(stored.items())
    documents = [(key, data if key.endswith("zarr.json") else b"") for key, data in older]
    return {"bytes": digest(repr(found).encode()), "layout": digest(repr(documents).encode())}
