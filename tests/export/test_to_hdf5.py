"""``NWBHDF5IO.export`` from a store, untouched or edited."""

import tracemalloc

import h5py
import numpy as np
import pytest
from hdmf.backends.hdf5 import HDF5IO, H5DataIO
from hdmf.common import DynamicTable, VectorData, VectorIndex, get_manager
from hdmf.data_utils import DataChunkIterator
from pynwb import validate
from pynwb.ophys import PlaneSegmentation
from pynwb.testing.mock.ophys import mock_ImagingPlane
from zarr.codecs import GzipCodec

from hdmf_zarr import ZarrDataIO, ZarrIO, convert
from hdmf_zarr.runtime import threads as runner
from tests.formats.hdf5.writing.judge import assert_same_file, described, layout_of, raw_chunks, values_in
from tests.formats.zarr2.stores import from_hdf5
from tests.support.files import nwbfile_with, open_nwb, rich_nwbfile, save, series
from tests.support.hdf5 import hdf5_file
from tests.support.shared_data import data_files

LFP, NEW = "acquisition/lfp/data", "acquisition/new/data"
VALUES = np.arange(6000, dtype="i2").reshape(-1, 3)


def export(store, edit=None, *, passes_file=True, write_args=None, **options):
    back = store.parent / "back.nwb"
    with open_nwb(store) as source, open_nwb(back, "w") as io:
        if edit:
            edit(source.read())
        nwbfile = source.read() if edit and passes_file else None
        io.export(source, nwbfile, write_args={"link_data": False, **(write_args or {})}, **options)
    return back


def adding(data):
    return lambda nwbfile: nwbfile.add_acquisition(series("new", data))


@pytest.mark.parametrize("edit", [None, lambda nwbfile: nwbfile.units.to_dataframe()], ids=["unread", "read"])
def test_an_untouched_store_gives_the_original_back(tmp_path, edit):
    original = save(rich_nwbfile(), tmp_path / "in.nwb")
    convert(original, tmp_path / "store.zarr")
    back = export(tmp_path / "store.zarr", edit)
    assert_same_file(back, original)
    assert (layout_of(back, LFP), raw_chunks(back, LFP)) == (layout_of(original, LFP), raw_chunks(original, LFP))
    assert back.stat().st_size <= 1.1 * original.stat().st_size


def test_from_zarr_v2(example_file, tmp_path):
    from_hdf5(example_file, tmp_path / "old.zarr")
    back = export(tmp_path / "old.zarr")
    np.testing.assert_array_equal(values_in(back, LFP), values_in(example_file, LFP))
    assert (layout_of(back, LFP)[1], validate(path=back)) == ("gzip", [])


@pytest.mark.parametrize("passes_file", [True, False])
def test_edits_are_exported(example_file, example_store, passes_file):
    def edit(nwbfile):
        nwbfile.lab = "a new lab"
        nwbfile.add_acquisition(series("new", np.arange(200), timestamps=nwbfile.acquisition["speed"]))
        nwbfile.add_epoch(0.0, 1.0, ["tag"], [nwbfile.acquisition["new"], nwbfile.acquisition["lfp"]])
        nwbfile.add_unit_column("quality", "how good", data=["good"] * 5)
        nwbfile.intervals.pop("trials")
        nwbfile.fields.pop("trials")

    back = export(example_store, edit, passes_file=passes_file)
    with open_nwb(back) as io:
        nwbfile = io.read()
        assert (nwbfile.lab, nwbfile.trials, nwbfile.units["quality"][4]) == ("a new lab", None, "good")
        assert [row.timeseries.name for row in nwbfile.epochs["timeseries"][0]] == ["new", "lfp"]
        assert io._file.get("acquisition/new/timestamps", getlink=True).path == "/acquisition/speed/timestamps"
        assert io._file["units/quality"].maxshape == (None,)
        assert validate(io=io) == []
    assert raw_chunks(back, LFP) == raw_chunks(example_file, LFP)


def test_new_data_is_stored_as_hdmf_would(example_store, tmp_path):
    def new_series():
        return [
            series("plain", VALUES),
            series("words", ["a", "é"]),
            series("lzf", H5DataIO(VALUES, chunks=(7, 2), compression="lzf", fletcher32=True, maxshape=(5000, None))),
            series("gzip", H5DataIO(VALUES, chunks=(100, 3), compression="gzip", compression_opts=9, fillvalue=3)),
            series("streamed", H5DataIO(DataChunkIterator(iter(VALUES[:9])), chunks=(4, 3), compression="gzip")),
        ]

    def settings(path):
        with h5py.File(path) as file:
            datasets = [file[f"acquisition/{item.name}/data"] for item in new_series()]
            return [(item.fletcher32, item.fillvalue, *layout_of(path, item.name)) for item in datasets], [
                datasets[2].maxshape,
                {key: value for key, value in described(path).items() if key.startswith(prefixes)},
            ]

    with pytest.warns(UserWarning, match="lzf"):
        prefixes = tuple(f"acquisition/{item.name}/" for item in new_series())
        back = export(example_store, lambda nwbfile: [nwbfile.add_acquisition(item) for item in new_series()])
        assert settings(back) == settings(save(nwbfile_with(*new_series()), tmp_path / "direct.nwb"))


@pytest.mark.parametrize("exhaust_dci", [True, False])
def test_a_bare_iterator(example_store, exhaust_dci):
    iterator = DataChunkIterator(VALUES[:5], buffer_size=2)
    back = export(example_store, adding(iterator), write_args={"exhaust_dci": exhaust_dci})
    np.testing.assert_array_equal(values_in(back, NEW), VALUES[:5])


def test_a_reserved_array_is_filled_afterwards(example_store, tmp_path):
    reserved = H5DataIO(shape=(4,), dtype=np.dtype("f4"), maxshape=(None,))
    with open_nwb(example_store) as source, open_nwb(tmp_path / "back.nwb", "w") as io:
        adding(reserved)(source.read())
        io.export(source, source.read(), write_args={"link_data": False})
        reserved.dataset[1] = 5
    assert values_in(tmp_path / "back.nwb", NEW).tolist() == [0, 5, 0, 0]


@pytest.mark.parametrize(
    ("wrapper", "settings"),
    [
        (H5DataIO, {"chunks": (2500, 16), "compression": "gzip", "compression_opts": 9}),
        (H5DataIO, {"chunks": (300, 4), "compression": "gzip", "compression_opts": 9}),
        (ZarrDataIO, {"chunks": (300, 4), "compressors": GzipCodec(level=9)}),
    ],
)
def test_a_new_layout_for_stored_data(example_file, example_store, wrapper, settings):
    back = export(example_store, lambda nwbfile: nwbfile.acquisition["lfp"].set_data_io("data", wrapper, settings))
    assert layout_of(back, LFP) == (settings["chunks"], "gzip", 9, False)
    np.testing.assert_array_equal(values_in(back, LFP), values_in(example_file, LFP))


@pytest.mark.parametrize("is_linked", [False, True])
def test_data_in_another_hdf5_file(example_store, tmp_path, is_linked):
    raw = hdf5_file(tmp_path / "raw.h5", lambda file: file.create_dataset("data", data=VALUES, compression="gzip"))
    with h5py.File(raw) as file:
        back = export(example_store, adding(H5DataIO(file["data"], link_data=True) if is_linked else file["data"]))
    assert (described(back)[NEW] == ("/data", "raw.h5"), layout_of(back, NEW)) == (is_linked, layout_of(raw))
    np.testing.assert_array_equal(values_in(back, NEW), VALUES)


def test_what_is_linked_from_another_store_is_copied(example_file, example_store, tmp_path):
    with open_nwb(example_store) as raw, open_nwb(tmp_path / "linking.zarr", "w", manager=raw.manager) as io:
        io.write(nwbfile_with(raw.read().acquisition["lfp"]))
    back = export(tmp_path / "linking.zarr")
    with open_nwb(back) as io:
        lfp = io.read().acquisition["lfp"]
        assert (lfp.data.file.filename, lfp.electrodes.table["location"][0]) == (str(back), "CA1")
    assert raw_chunks(back, LFP) == raw_chunks(example_file, LFP)


def test_the_callers_arguments_hold(example_store):
    back = export(example_store, cache_spec=False, write_args={"expandable": ["ElementIdentifiers"]})
    with h5py.File(back) as file:
        assert ("specifications" in file, ".specloc" in file.attrs) == (False, False)
        assert (file["units/id"].maxshape, file["units/spike_times"].maxshape) == ((None,), (80,))
    with pytest.raises(TypeError, match="nonsense"):
        export(example_store, write_args={"nonsense": 1})


def test_a_store_without_schemas_gets_them(tmp_path):
    with h5py.File(export(save(nwbfile_with(), tmp_path / "store.zarr", cache_spec=False))) as file:
        assert "core" in file[file.attrs[".specloc"]]


def test_plain_hdmf(tmp_path):
    column = VectorData(name="rows", description="rows", data=ZarrDataIO(VALUES, (500, 3), compressors=GzipCodec()))
    with ZarrIO(tmp_path / "store.zarr", "w", manager=get_manager()) as io:
        io.write(DynamicTable(name="root", description="a table", columns=[column]))
    with ZarrIO(tmp_path / "store.zarr", "r", manager=get_manager()) as source:
        HDF5IO.export_io(str(tmp_path / "back.h5"), src_io=source, write_args={"link_data": False})
    with HDF5IO(tmp_path / "back.h5", "r", manager=get_manager()) as io:
        rows = io.read()["rows"].data
        assert (rows.chunks, rows.compression, rows[:].tolist()) == ((500, 3), "gzip", VALUES.tolist())


def test_a_large_pixel_mask_streams(tmp_path, monkeypatch):
    pixels = np.zeros(4_000_000, [("x", "u4"), ("y", "u4"), ("weight", "f4")])
    pixels["x"] = np.arange(len(pixels)) // 1000
    monkeypatch.setattr(runner, "MAX_DEFAULT_JOBS", 2)
    nwbfile = nwbfile_with()
    masks = VectorData(name="pixel_mask", description="pixels", data=H5DataIO(pixels[:1], chunks=(50_000,)))
    columns = [VectorIndex(name="pixel_mask_index", data=[1], target=masks), masks]
    plane = mock_ImagingPlane(nwbfile=nwbfile)
    nwbfile.add_analysis(PlaneSegmentation(name="large", description="", imaging_plane=plane, columns=columns))
    name = "analysis/large/pixel_mask"
    with h5py.File(save(nwbfile, tmp_path / "in.nwb"), "r+") as file:  # hdmf would go through every row
        file[name].resize(pixels.shape)
        file[name][:] = pixels
    convert(tmp_path / "in.nwb", tmp_path / "store.zarr")
    with open_nwb(tmp_path / "store.zarr") as source, open_nwb(tmp_path / "back.nwb", "w") as io:
        source.read()
        tracemalloc.start()
        try:
            io.export(source, write_args={"link_data": False})
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert layout_of(tmp_path / "back.nwb", name)[:2] == ((50_000,), "gzip")
    assert values_in(tmp_path / "back.nwb", name).tobytes() == pixels.tobytes()
    assert peak < pixels.nbytes * 0.75


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("path", data_files("real/*.nwb", third=1))
def test_a_real_file_comes_back(path, tmp_path):
    """With the same values, types and schemas, it has the same validation errors."""
    convert(path, tmp_path / "store.zarr")
    with h5py.File(path) as file:
        has_schemas = ".specloc" in file.attrs
    try:
        back = export(tmp_path / "store.zarr", cache_spec=has_schemas)
    except Exception:
        with pytest.raises(Exception), open_nwb(path) as io:  # noqa: B017
            io.read()
        pytest.skip("pynwb cannot read it")
    assert_same_file(back, path)
