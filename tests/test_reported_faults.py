"""Faults that users of NWB and Zarr have reported. Each test covers a kind of fault, and not one example."""

import pickle
import shutil
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta, timezone

import h5py
import numpy as np
import pynwb
import pytest
import zarr
from hdmf.backends.hdf5 import H5DataIO
from hdmf.build import DatasetBuilder, GroupBuilder
from hdmf.data_utils import DataChunkIterator
from numpy.testing import assert_array_equal
from pynwb import NWBFile
from pynwb.image import ImageSeries
from pynwb.ophys import PlaneSegmentation
from pynwb.testing.mock.ophys import mock_ImagingPlane

from hdmf_zarr import NWBZarrIO, ZarrDataIO, ZarrIO, convert
from tests.formats.zarr2.stores import from_hdf5
from tests.support.arrays import stored, write_arrays
from tests.support.files import blank_nwbfile, load, nwbfile_with, open_nwb, rich_nwbfile, save, series, snapshot
from tests.support.oracle import assert_same_contents
from tests.support.tools import tool

TRACES = np.arange(120, dtype="i2").reshape(30, 4)
WEST = datetime(2021, 3, 4, 5, 6, 7, 890, tzinfo=timezone(timedelta(hours=-5, minutes=-30)))


def export(source, target, edit=None, **write_args):
    with open_nwb(source) as reader, open_nwb(target, "w") as writer:
        nwbfile = reader.read()
        if edit:
            edit(nwbfile)
        writer.export(reader, nwbfile, write_args)
    return target


def rebuilt(source, target):
    """An export for which hdmf builds every container again."""
    return export(source, target, lambda nwbfile: nwbfile.generate_new_id(), link_data=False)


def converted(source, target):
    convert(source, target)
    return target


ROUTES = {
    "written": lambda nwbfile, at: save(nwbfile, at / "a"),
    "converted": lambda nwbfile, at: converted(save(nwbfile, at / "a.nwb"), at / "b"),
    "from HDF5": lambda nwbfile, at: rebuilt(save(nwbfile, at / "a.nwb"), at / "b"),
    "from Zarr": lambda nwbfile, at: rebuilt(save(nwbfile, at / "a"), at / "b"),
    "to HDF5": lambda nwbfile, at: export(save(nwbfile, at / "a"), at / "b.nwb", link_data=False),
}


def awkward_nwbfile():
    """One of each kind of value that has come back changed."""
    left, right = (
        series("left", TRACES, resolution=np.nan, comments="NaN"),
        series("right", TRACES, comments="Infinity"),
    )
    nwbfile = NWBFile(
        "é", "null", WEST, file_create_date=[WEST, datetime(1969, 1, 1, tzinfo=UTC)], acquisition=[left, right]
    )
    nwbfile.experimenter, nwbfile.keywords = ["Doe, A.", "Roe, B."], ["", "θ", " padded "]
    nwbfile.add_epoch(0.0, 10.0, timeseries=[left, right])
    nwbfile.add_epoch(10.0, 25.0, timeseries=[right])
    nwbfile.add_epoch_column("cue", "text", data=["", "左"])
    nwbfile.add_epoch_column("code", "bytes", data=[b"go", b"no-go"])
    nwbfile.add_epoch_column("grid", "text on two axes", data=[["a", "bb"], ["ccc", ""]])
    shank = nwbfile.create_electrode_group("shank", "a shank", "CA1", nwbfile.create_device("probe"), (1.5, -2.0, 3.25))
    for _ in range(3):
        nwbfile.add_electrode(group=shank, location="CA1")
    for times, electrodes in (([0.1, 0.2], [0, 1]), ([], [2])):
        nwbfile.add_unit(spike_times=times, electrodes=electrodes, electrode_group=shank)
    video = {"external_file": ["one.mp4", "two.mp4"], "starting_frame": [0, 2], "timestamps": [0.0, 0.1, 0.2, 0.3]}
    nwbfile.add_acquisition(ImageSeries(name="video", format="external", **video))
    nwbfile.add_acquisition(series("no rows", np.zeros((0, 3), "i2")))
    nwbfile.add_acquisition(series("no columns", np.zeros((3, 0), "f4")))
    module = nwbfile.create_processing_module("ophys", "imaging")
    plane = mock_ImagingPlane(nwbfile=nwbfile, excitation_lambda=920.5)
    for kind, masks in MASKS.items():
        module.add(PlaneSegmentation(name=kind, description="cells", imaging_plane=plane))
        for mask in masks:
            module[kind].add_roi(**{kind: mask})
    return nwbfile


MASKS = {
    "pixel_mask": [[(1, 2, 0.5), (3, 4, 0.25)], [(70000, 6, 1.0)]],
    "voxel_mask": [[(1, 2, 3, 0.5), (4, 5, 6, 1.0), (7, 8, 9, 2.0), (2**32 - 1, 0, 0, 0.0)]],
}


@pytest.fixture(scope="module", params=ROUTES)
def awkward(request, tmp_path_factory):
    """That file, read back after each way of storing it."""
    with open_nwb(ROUTES[request.param](awkward_nwbfile(), tmp_path_factory.mktemp("route"))) as io:
        yield io.read()


# Values that must come back as they went in


def test_references_in_compounds_lead_to_the_files_own_objects(awkward):
    left, right = awkward.acquisition["left"], awkward.acquisition["right"]
    found = [[tuple(reference) for reference in row] for row in awkward.epochs["timeseries"][:]]
    assert found == [[(0, 10, left), (0, 10, right)], [(10, 15, right)]]


def test_numbers_that_are_not_finite_and_their_names_stay_apart(awkward):
    left, right = awkward.acquisition["left"], awkward.acquisition["right"]
    assert np.isnan(left.resolution)
    assert (left.comments, right.comments, awkward.identifier) == ("NaN", "Infinity", "null")


def test_compounds_keep_one_row_per_record(awkward):
    """Three pixels of three fields, or four voxels of four, are easily taken for a square array."""
    for kind, masks in MASKS.items():
        column = awkward.processing["ophys"][kind][kind]
        assert [[tuple(record) for record in mask] for mask in column[:]] == masks
        assert column.target.data.shape == (sum(map(len, masks)),)


def test_a_single_compound_has_no_axes(awkward):
    position = awkward.electrode_groups["shank"].position
    assert (position.shape, [position[axis] for axis in "xyz"]) == ((), [1.5, -2.0, 3.25])


def test_empty_arrays_keep_their_shapes_and_types(awkward):
    for name, shape, dtype in [("video", (0, 0, 0), "u1"), ("no rows", (0, 3), "i2"), ("no columns", (3, 0), "f4")]:
        assert_array_equal(awkward.acquisition[name].data[:], np.zeros(shape, dtype), strict=True)
    video = awkward.acquisition["video"]
    assert (list(video.external_file[:]), list(video.starting_frame)) == (["one.mp4", "two.mp4"], [0, 2])


def test_text_bytes_and_dates(awkward):
    assert (awkward.experimenter, list(awkward.keywords[:])) == (("Doe, A.", "Roe, B."), ["", "θ", " padded "])
    assert awkward.file_create_date == [WEST, datetime(1969, 1, 1, tzinfo=UTC)]
    assert awkward.session_start_time.isoformat() == WEST.isoformat()
    assert list(awkward.epochs["cue"][:]) == ["", "左"]
    assert [code.decode() if isinstance(code, bytes) else code for code in awkward.epochs["code"][:]] == ["go", "no-go"]
    assert awkward.epochs["grid"][:].tolist() == [["a", "bb"], ["ccc", ""]]


def test_tables_become_data_frames(awkward):
    frame = awkward.units.to_dataframe()
    assert [list(times) for times in frame["spike_times"]] == [[0.1, 0.2], []]
    assert [rows.index.tolist() for rows in frame["electrodes"]] == [[0, 1], [2]]
    assert frame["electrodes"][1]["group"].tolist() == [awkward.electrode_groups["shank"]]
    assert awkward.epochs[1]["cue"].tolist() == ["左"]
    assert awkward.epochs[[0, 1]]["timeseries"][1][0].timeseries is awkward.acquisition["right"]


def test_the_file_is_valid_and_shows_in_a_notebook(awkward):
    assert pynwb.validate(path=awkward.container_source) == []
    page = awkward._repr_html_()
    assert all(text in page for text in ("(30, 4)", "int16", "左", "920.5"))
    assert awkward.container_source.endswith(".nwb") or "unable to render" not in page


@pytest.mark.filterwarnings("ignore:.*is not finite")
def test_attributes_keep_their_types(tmp_path):
    values = [np.dtype(code).type(3) for code in ("i1", "u2", "i4", "u8", "f2", "f4", "f8", "?")]
    values += [np.float32(0.195), np.uint64(2**64 - 1), np.float32("-inf"), np.array([np.nan, np.inf, -0.0], "f4")]
    values += [np.array([3, 1, 2], "u2"), np.eye(2, dtype="f4"), np.zeros((0, 2), "i2"), np.array([True])]
    attributes = {str(number): value for number, value in enumerate(values)}
    store = write_arrays(tmp_path / "store", data=DatasetBuilder("data", [1], attributes=attributes))
    found = ZarrIO(store, "r").read_builder()["data"].attributes
    for name, value in attributes.items():
        assert type(found[name]) is type(value)
        assert_array_equal(found[name], value, strict=True)


def test_dates_outside_the_schema_become_iso_text(tmp_path):
    assert stored(tmp_path / "store", [WEST, date(2020, 1, 2)])[:].tolist() == [WEST.isoformat(), "2020-01-02"]


@pytest.mark.parametrize("text", ["c" * 513, "🧠" * 5000], ids=["just over", "far over"])
@pytest.mark.parametrize("change", ["row", "field", "slice", "append"])
def test_long_text_in_a_compound_is_never_cut(tmp_path, text, change):
    dtype = [{"name": "number", "dtype": "int32"}, {"name": "note", "dtype": "text"}]
    store = write_arrays(tmp_path / "store", log=DatasetBuilder("log", [(0, "a" * 300), (1, "b")], dtype=dtype))
    with ZarrIO(store, "r+") as io:
        log = io.read_builder()["log"].data
        if change == "append":
            log.append([(1, text)])
        else:
            key, value = {"row": (1, (1, text)), "field": ((1, "note"), text), "slice": (np.s_[1:], [(1, text)])}[
                change
            ]
            log[key] = value
    for log in (ZarrIO(store, "r")._file["log"], zarr.open_array(store / "log", mode="r")):
        assert log[:][[0, -1]].tolist() == [(0, "a" * 300), (1, text)]


@pytest.mark.parametrize("buffer_size", [1, 8, 30, 31])
@pytest.mark.parametrize("layout", [{}, {"chunks": (7, 3)}, {"chunks": (4, 4), "shards": (12, 4)}])
@pytest.mark.parametrize("axis", [0, 1])
def test_an_iterator_of_unknown_length_ends_where_its_data_ends(tmp_path, buffer_size, layout, axis):
    iterator = DataChunkIterator((row for row in TRACES), buffer_size=buffer_size, iter_axis=axis)
    with ZarrIO(write_arrays(tmp_path / "store", old=[1]), "r+") as io:
        io.write_builder(GroupBuilder("root", datasets=[DatasetBuilder("new", ZarrDataIO(iterator, **layout))]))
    assert_array_equal(ZarrIO(tmp_path / "store", "r")._file["new"][:], TRACES.T if axis else TRACES, strict=True)


# Export


@pytest.mark.parametrize("source_name", ["source", "source.nwb"])
@pytest.mark.parametrize("write_args", [{}, {"link_data": False}])
def test_an_edited_export_needs_nothing_from_its_source(tmp_path, source_name, write_args):
    def edit(nwbfile):
        nwbfile.add_unit_column("snr", "a metric", data=[4.5, 1.5])
        nwbfile.add_unit_column("peaks", "ragged", data=[[1], [2, 3]], index=True)
        nwbfile.add_acquisition(series("again", nwbfile.acquisition["right"].data))

    (tmp_path / "old").mkdir()
    export(save(awkward_nwbfile(), tmp_path / "old" / source_name), tmp_path / "new", edit, **write_args)
    shutil.rmtree(tmp_path / "old")
    found = load(tmp_path / "new")
    assert (list(found.units["snr"][:]), [list(row) for row in found.units["peaks"][:]]) == ([4.5, 1.5], [[1], [2, 3]])
    assert [list(times) for times in found.units["spike_times"][:]] == [[0.1, 0.2], []]
    assert_array_equal(found.acquisition["again"].data[:], TRACES, strict=True)


BORROWINGS = {
    "data": lambda lent: series(data=lent.data),
    "a series as data": lambda lent: series(data=lent),
    "timestamps": lambda lent: series(data=TRACES, timestamps=lent),
    "a whole series": lambda lent: lent,
}


def borrower(folder, borrowing):
    """A store that links to another beside it."""
    save(nwbfile_with(series(data=TRACES, timestamps=np.arange(30.0))), folder / "raw")
    with NWBZarrIO(folder / "raw", "r") as lender:
        nwbfile = nwbfile_with(BORROWINGS[borrowing](lender.read().acquisition["series"]))
        with NWBZarrIO(folder / "derived", "w", manager=lender.manager) as io:
            io.write(nwbfile)
    return folder / "derived"


@pytest.mark.parametrize("borrowing", BORROWINGS)
def test_an_export_without_links_stands_alone(tmp_path, borrowing):
    export(borrower(tmp_path / "old", borrowing), tmp_path / "alone", link_data=False)
    shutil.rmtree(tmp_path / "old")
    found = load(tmp_path / "alone").acquisition["series"]
    assert_array_equal(found.data[:], TRACES, strict=True)
    assert_array_equal(found.get_timestamps()[:], np.arange(30.0))


@pytest.mark.parametrize("route", ["written", "converted", "from HDF5", "from Zarr"])
def test_chunks_fill_values_and_compression_are_kept(tmp_path, route):
    values = np.tile(TRACES, (100, 1))
    settings = {"gzip": {"compression_opts": 6}, "lzf": {"shuffle": True}}
    members = [
        series(name, H5DataIO(values, chunks=(1000, 2), fillvalue=-7, compression=name, **options))
        for name, options in settings.items()
    ]
    store = ROUTES[route](nwbfile_with(*members), tmp_path)
    for name in settings:
        array = zarr.open_array(store / "acquisition" / name / "data", mode="r")
        assert_array_equal(array[:], values, strict=True)
        assert (array.chunks, array.fill_value) == ((1000, 2), -7)
        assert array.nbytes_stored() < values.nbytes / 4


WRITE_WITH_EXTENSIONS = """
from datetime import UTC, datetime
import pynwb
from pynwb.spec import NWBAttributeSpec, NWBGroupSpec, NWBNamespaceBuilder

for name, base, kind, parent in ("ndx-rig", "core", "Rig", "LabMetaData"), ("ndx-arena", "ndx-rig", "Arena", "Rig"):
    builder = NWBNamespaceBuilder(doc="notes", name=name, version="0.1.0", author="a lab", contact="none")
    builder.include_namespace(base)
    fields = [NWBAttributeSpec(kind.lower(), "a label", "text")]
    spec = NWBGroupSpec(kind, neurodata_type_def=kind, neurodata_type_inc=parent, attributes=fields)
    builder.add_spec(f"{name}.yaml", spec)
    builder.export(f"{name}.namespace.yaml")
    pynwb.load_namespaces(f"{name}.namespace.yaml")
nwbfile = pynwb.NWBFile("a session", "s1", datetime(2021, 3, 4, tzinfo=UTC))
nwbfile.add_lab_meta_data(pynwb.get_class("Arena", "ndx-arena")(name="setup", rig="B12", arena="maze"))
with pynwb.NWBHDF5IO("a.nwb", "w") as io:
    io.write(nwbfile)
"""


def test_extensions_that_are_not_installed_survive_a_chain_of_copies(tmp_path):
    """One extension builds on the other, and sorts before it."""
    subprocess.run([sys.executable, "-c", WRITE_WITH_EXTENSIONS], cwd=tmp_path, check=True)
    source = tmp_path / "a.nwb"
    for copy, name in [(rebuilt, "b"), (rebuilt, "c"), (rebuilt, "d.nwb"), (converted, "e")]:
        source = copy(source, tmp_path / name)
        with open_nwb(source) as io:
            setup = io.read().lab_meta_data["setup"]
            assert (setup.namespace, setup.neurodata_type, setup.rig, setup.arena) == (
                "ndx-arena",
                "Arena",
                "B12",
                "maze",
            )
    assert pynwb.validate(path=source) == []


# Changing, moving and opening


@pytest.mark.parametrize("mode", ["r+", "a"])
@pytest.mark.parametrize("writes", [True, False])
def test_rows_added_in_place_are_there_for_every_reader(tmp_path, mode, writes):
    store = save(awkward_nwbfile(), tmp_path / "store")
    with NWBZarrIO(store, mode) as io:
        nwbfile = io.read()
        shank = nwbfile.electrode_groups["shank"]
        nwbfile.add_electrode(group=shank, location="dentate gyrus")
        nwbfile.add_unit(spike_times=[0.5], electrodes=[3], electrode_group=shank)
        nwbfile.processing["ophys"]["pixel_mask"].add_roi(pixel_mask=[(7, 8, 0.5)])
        if writes:
            io.write(nwbfile)
    for reading in ("r", "r-"):
        with NWBZarrIO(store, reading) as io:
            found = io.read()
            assert found.units["electrodes"][2]["location"].tolist() == ["dentate gyrus"]
            assert found.electrodes["group"][3] is found.electrode_groups["shank"]
            assert found.processing["ophys"]["pixel_mask"]["pixel_mask"][2].tolist() == [(7, 8, 0.5)]
    assert zarr.open_group(store, mode="r")["units/id"][:].tolist() == [0, 1, 2]


@pytest.mark.parametrize("borrowing", BORROWINGS)
def test_linked_stores_can_be_moved_together(tmp_path, monkeypatch, borrowing):
    borrower(tmp_path / "old", borrowing)
    (tmp_path / "old").rename(tmp_path / "new")
    monkeypatch.chdir(tmp_path)
    with NWBZarrIO("new/raw", "r+") as io:  # only a true link will see this change
        lent = io.read().acquisition["series"]
        lent.data[0, 0] = lent.timestamps[0] = -99
    found = load("new/derived").acquisition["series"]
    assert (found.timestamps[0] if borrowing == "timestamps" else found.data[0, 0]) == -99


@pytest.mark.parametrize("mode", ["w-", "x"])
@pytest.mark.parametrize("occupant", ["store", "file.nwb"])
def test_an_exclusive_mode_never_overwrites(tmp_path, mode, occupant):
    with open_nwb(tmp_path / occupant, mode) as io:
        io.write(blank_nwbfile("first"))
    before = snapshot(tmp_path)
    with pytest.raises(FileExistsError), NWBZarrIO(tmp_path / occupant, mode, force_overwrite=True) as io:
        io.write(blank_nwbfile("second"))
    assert snapshot(tmp_path) == before


def test_a_zarr_v2_store_opens_like_any_other(example_file, tmp_path):
    from_hdf5(example_file, tmp_path / "old.nwb.zarr")
    with pynwb.read_nwb(tmp_path / "old.nwb.zarr").read_io as io, open_nwb(example_file) as expected:
        expected.read()
        assert_same_contents(io, expected)
    assert pynwb.validate(path=tmp_path / "old.nwb.zarr") == []


# Working with what was read


@pytest.fixture(scope="module")
def rich(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rich")
    return save(rich_nwbfile(), folder / "file.nwb"), converted(folder / "file.nwb", folder / "store")


def datasets_of(path):
    with h5py.File(path) as file:
        found = {}
        file.visititems(lambda name, node: found.update({name: node}))
        return {name: node[()] for name, node in found.items() if getattr(node, "dtype", np.dtype("O")).kind in "biuf"}


def test_every_array_works_in_numpy_code_and_can_be_pickled(rich):
    root = ZarrIO(rich[1], "r")._file
    for name, expected in datasets_of(rich[0]).items():
        parcel = pickle.dumps(root[name])
        assert len(parcel) < 4000
        for array in (root[name], pickle.loads(parcel)):
            assert_array_equal(np.asarray(array), expected, strict=True)
            assert_array_equal(np.sum(array), np.sum(expected))
            assert (np.shape(array), np.ndim(array), np.size(array)) == (expected.shape, expected.ndim, expected.size)


@pytest.mark.filterwarnings("ignore:.*is not finite")
@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f2", "f4", ">i4", "c8"])
def test_tensorstore_reads_numbers_whatever_their_attributes(tmp_path, dtype):
    values, attributes = (TRACES % 2).astype(dtype), {"resolution": np.nan, "limits": [-np.inf, np.inf]}
    write_arrays(tmp_path / "store", data=DatasetBuilder("data", values, attributes=attributes))
    place = {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(tmp_path / "store/data")}}
    assert_array_equal(tool("tensorstore").open(place).result()[5:9].read().result(), values[5:9])
