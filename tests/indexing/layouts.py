"""HDF5 files with every way of storing values, and h5py as the judge of what they hold."""

import zlib

import h5py
import numpy as np

from hdmf_zarr import ZarrIO
from tests.support.oracle import plain

VALUES = np.random.default_rng(0).integers(0, 50, (203, 121)).astype("i4")
ROWS = np.array([(i, i / 2, i % 3 == 0) for i in range(9000)], [("x", "u4"), ("weight", "f4"), ("on", "?")])


def low_level(file, name, values, prepare):
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    prepare(properties)
    space = h5py.h5s.create_simple(values.shape)
    return h5py.Dataset(h5py.h5d.create(file.id, name.encode(), h5py.h5t.py_create(values.dtype), space, properties))


def numbers(file):
    file["contiguous"] = VALUES
    file["big_endian"] = VALUES.astype(">f8")
    file["half"], file["complex"], file["flags"] = VALUES.astype("f2"), VALUES * (1 + 2j), VALUES > 20
    file["scalar"], file["tiny"], file["empty"] = 2.5, [1, 2], np.zeros((0, 3), "u1")
    file.create_dataset("enum", data=VALUES % 2, dtype=h5py.enum_dtype({"off": 0, "on": 1}, "i1"))
    for name, options in {
        "plain_chunks": {},
        "gzip": {"compression": "gzip"},
        "shuffled": {"compression": "gzip", "shuffle": True},
        "only_shuffled": {"shuffle": True},
        "checksummed": {"fletcher32": True},
        "all_three": {"compression": "gzip", "shuffle": True, "fletcher32": True},
        "grows_first": {"maxshape": (None, 121)},
        "grows_last": {"maxshape": (203, None)},
        "grows_both": {"maxshape": (None, None)},
    }.items():
        file.create_dataset(name, data=VALUES, chunks=(16, 50), **options)
    file.create_dataset("large_chunks", data=VALUES, chunks=(100, 100), compression="gzip")
    file.create_dataset("one_chunk", data=VALUES, chunks=VALUES.shape)
    file.create_dataset("sparse", (300, 200), "f4", chunks=(10, 10), fillvalue=np.nan)[25:42, 190:] = 3
    file.create_dataset("sparse_large", (300, 200), "f8", chunks=(100, 100), fillvalue=-1)[250:, :20] = 3
    file.create_dataset("never_written", (50, 50), "i2", chunks=(5, 5), fillvalue=9)
    file.create_dataset("unallocated", (40, 50), "i2", fillvalue=4)
    file.create_dataset("shrunk", data=VALUES, chunks=(16, 50), maxshape=(None, None)).resize((70, 60))
    low_level(file, "compact", VALUES[:20], lambda properties: properties.set_layout(h5py.h5d.COMPACT))[...] = VALUES[
        :20
    ]
    masked = file.create_dataset("masked", data=VALUES, chunks=(16, 50), compression="gzip", shuffle=True)
    masked.id.write_direct_chunk((16, 0), (VALUES[:16, :50] + 1).tobytes(), filter_mask=3)
    masked.id.write_direct_chunk((32, 50), zlib.compress((VALUES[:16, :50] + 2).tobytes()), filter_mask=1)


def only_hdf5_reads(file):
    file.create_dataset("lzf", data=VALUES, chunks=(16, 50), compression="lzf")
    file.create_dataset("small_lzf", data=VALUES[:9], compression="lzf")
    file.create_dataset("scaled", data=VALUES, chunks=(16, 50), scaleoffset=0)
    file.create_dataset("huge_unallocated", (400, 500), "i2", fillvalue=4)

    def checksum_first(properties):
        properties.set_chunk((16, 50))
        properties.set_fletcher32()
        properties.set_shuffle()
        properties.set_deflate(1)

    low_level(file, "checksum_first", VALUES.astype("f8"), checksum_first)[...] = VALUES


def plugins(file, names=("Zstd", "Blosc", "LZ4", "Bitshuffle")):
    import hdf5plugin

    for name in names:
        file.create_dataset(name, data=VALUES, chunks=(64, 50), **getattr(hdf5plugin, name)())


def other_types(file, rows=ROWS):
    file["text"] = np.array([["é", ""], ["a\nb", "NaN"]], h5py.string_dtype())
    file["word"], file["fixed"], file["not_utf8"] = "wörd", np.array([b"ab", b"c"]), np.array([b"a\xff", b"b"])
    file["rows"], file["row"], file["grid_of_rows"] = rows, rows[3], rows[:6].reshape(2, 3)
    file.create_dataset("chunked_rows", data=rows, chunks=(len(rows) // 9,), compression="gzip", shuffle=True)
    file.create_dataset("filled_rows", rows.shape, rows.dtype, chunks=(len(rows) // 9,), fillvalue=np.array(rows[5]))[
        :9
    ] = rows[:9]
    file["padded_rows"] = rows.astype(np.dtype(rows.dtype.descr, align=True))
    file["named_rows"] = np.array([(1, "é"), (2, "")], [("n", "i2"), ("name", h5py.string_dtype())])
    ragged = file.create_dataset("ragged", (3,), h5py.vlen_dtype("i4"))
    ragged[0], ragged[2] = [1, 2], [3]


def elsewhere(file):
    """Values in other files, which it writes beside itself."""
    folder = file.filename.rpartition("/")[0]
    with h5py.File(f"{folder}/part.h5", "w") as part:
        part["values"] = VALUES
        part.create_dataset("group/chunked", data=VALUES + 1, chunks=(16, 50))
    for name, rows in ("virtual", 203), ("small_virtual", 5):
        layout = h5py.VirtualLayout((rows + 2, 121), "i4")
        layout[:rows] = h5py.VirtualSource("part.h5", "values", VALUES.shape)[:rows]
        file.create_virtual_dataset(name, layout, fillvalue=-1)
    VALUES.tofile(f"{folder}/values.raw")
    file.create_dataset("external", VALUES.shape, "i4", external=[("values.raw", 0, VALUES.nbytes)])
    file["linked"] = h5py.ExternalLink("part.h5", "/group/chunked")


def as_h5py_reads(path):
    with h5py.File(path) as file:
        return {name: _comparable(file[name][()]) for name in file}


def as_index_reads(index, **options):
    with ZarrIO(index, "r", **options) as io:
        return {name: _comparable(array[()]) for name, array in io._file.arrays()}


def _comparable(values):
    values = np.asarray(values)
    return (values.dtype.str, values.shape, values.tobytes()) if values.dtype.kind in "biufc" else plain(values)


def assert_same(actual, expected):
    assert actual.keys() == expected.keys()
    assert [name for name in expected if actual[name] != expected[name]] == []
