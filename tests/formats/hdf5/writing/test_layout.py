import sys

import h5py
import numpy as np
import pytest
from zarr.codecs import ZstdCodec

from hdmf_zarr import ZarrDataIO, convert
from hdmf_zarr.errors import UnsupportedDataError
from tests.formats.hdf5.writing.judge import layout_of, values_in
from tests.support.arrays import write_arrays
from tests.support.files import open_nwb, rich_nwbfile, save

SMALL, LARGE = np.arange(12, dtype="i2").reshape(3, 4), np.arange(40_000, dtype="i4").reshape(-1, 4)
CONTIGUOUS = (None, None, None, False)


def back(folder, data, **options):
    convert(write_arrays(folder / "store.zarr", data=data), folder / "out.h5", **options)
    return folder / "out.h5"


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (SMALL, CONTIGUOUS),
        (ZarrDataIO(SMALL, chunks=(2, 3)), ((2, 3), "gzip", 4, False)),
        (ZarrDataIO(SMALL, chunks=(9, 9)), ((9, 9), "gzip", 4, False)),
        (ZarrDataIO(SMALL, compressors=ZstdCodec(level=5)), ((3, 4), "gzip", 4, False)),
        (ZarrDataIO(LARGE, chunks=(500, 2), shards=(1000, 4), compressors=False), ((500, 2), None, None, False)),
        (LARGE, ((10_000, 4), "gzip", 4, True)),
    ],
)
def test_chunks_and_compression_are_kept_where_they_serve(tmp_path, data, expected):
    assert layout_of(back(tmp_path, data)) == expected
    np.testing.assert_array_equal(values_in(tmp_path / "out.h5"), data)


@pytest.mark.parametrize("data", [LARGE, LARGE[:0]], ids=["full", "empty"])
def test_a_chunked_dataset_can_take_rows(tmp_path, data):
    with h5py.File(back(tmp_path, data)) as file:
        assert file["data"].maxshape == (None, 4)


def test_the_fill_value_is_kept(tmp_path):
    with h5py.File(back(tmp_path, ZarrDataIO(shape=(9000,), dtype="f4", chunks=(10,), fillvalue=-1.0))) as file:
        assert (file["data"].fillvalue, file["data"][-1], file["data"].id.get_storage_size()) == (-1, -1, 0)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"compression": "none"}, ((10_000, 4), None, None, False)),
        ({"compression": "gzip", "level": 2}, ((10_000, 4), "gzip", 2, True)),
        ({"chunk_bytes": 1600}, ((100, 4), "gzip", 4, True)),
    ],
)
def test_options(tmp_path, options, expected):
    assert layout_of(back(tmp_path, LARGE, **options)) == expected
    np.testing.assert_array_equal(values_in(tmp_path / "out.h5"), LARGE)


@pytest.mark.parametrize(("method", "code"), [("lz4", 1), ("zstd", 5)])
def test_plugin_compression(tmp_path, method, code):
    store = write_arrays(tmp_path / "store.zarr", data=LARGE, words=["word"] * 1000)
    convert(store, tmp_path / "out.h5", compression=method, level=7)
    with h5py.File(tmp_path / "out.h5") as file:
        number, _, options, _ = file["data"].id.get_create_plist().get_filter(0)
        assert (number, options[4], options[6]) == (32001, 7, code)
        assert (file["words"].compression, file["words"][-1]) == ("gzip", b"word")
        np.testing.assert_array_equal(file["data"], LARGE)


def test_plugin_compression_without_the_plugin(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "hdf5plugin", None)
    with pytest.raises(UnsupportedDataError, match="pip install hdf5plugin"):
        back(tmp_path, LARGE, compression="zstd")


def expandable(path):
    found = set()
    with h5py.File(path) as file:
        file.visititems(lambda name, node: found.add(name) if None in getattr(node, "maxshape", ()) else None)
    return found


@pytest.mark.parametrize("cache_spec", [True, False])
def test_what_hdmf_makes_expandable_is(tmp_path, cache_spec):
    convert(save(rich_nwbfile(), tmp_path / "store.zarr", cache_spec=cache_spec), tmp_path / "back.nwb")
    columns = expandable(save(rich_nwbfile(), tmp_path / "direct.nwb"))
    assert "intervals/trials/timeseries" in columns
    assert columns <= expandable(tmp_path / "back.nwb")
    assert "general/keywords" not in expandable(tmp_path / "back.nwb")


def test_pynwb_appends_rows(tmp_path):
    convert(save(rich_nwbfile(), tmp_path / "store.zarr"), tmp_path / "back.nwb")
    with open_nwb(tmp_path / "back.nwb", "a") as io:
        nwbfile = io.read()
        nwbfile.add_electrode(group=nwbfile.electrode_groups["shank"], location="CA3")
        nwbfile.add_unit(spike_times=[0.25], electrode_group=nwbfile.electrode_groups["shank"])
        io.write(nwbfile)
    with open_nwb(tmp_path / "back.nwb") as io:
        electrodes, units = io.read().electrodes, io.read().units
        assert (len(electrodes), electrodes["location"][16], electrodes["group"][16].name) == (17, "CA3", "shank")
        assert (units["spike_times"][5].tolist(), units["electrode_group"][5].name) == ([0.25], "shank")
