"""Exports carry every edit, and nothing else changes."""

import h5py
import numpy as np
import pytest
from hdmf.backends.errors import UnsupportedOperation
from hdmf.backends.hdf5 import HDF5IO, H5DataIO
from hdmf.backends.hdf5.h5_utils import AbstractH5TableDataset
from hdmf.build import BuildManager, DatasetBuilder
from hdmf.data_utils import DataChunkIterator
from pynwb import NWBHDF5IO

from hdmf_zarr import NWBZarrIO, ZarrDataIO, convert, verify
from hdmf_zarr.errors import UnsupportedDataError
from hdmf_zarr.formats.links import LinkResolver
from hdmf_zarr.places.folder import Folder
from tests.support.files import load, nwbfile_with, open_nwb, save, series, snapshot


@pytest.fixture(params=["hdf5", "zarr"])
def source(request, example_file, tmp_path):
    """The example, with a dataset and an attribute that the schema does not know."""
    path = tmp_path / "source.nwb"
    path.write_bytes(example_file.read_bytes())
    with h5py.File(path, "r+") as file:
        file["acquisition/speed/extra"] = np.arange(3, dtype="i1")
        file["acquisition/speed"].attrs["gain"] = np.float32(0.1)
    if request.param == "zarr":
        convert(path, path := tmp_path / "source.zarr")
    return path


def export(source, change, *, passes_file=True, **options):
    target = source.with_name("out.zarr")
    with open_nwb(source) as reader, NWBZarrIO(target, "w") as writer:
        nwbfile = reader.read()
        change(nwbfile)
        writer.export(reader, nwbfile if passes_file else None, **options)
    return target


def differing(target, source):
    return {fault.path for fault in verify(target, against=source)}


def test_an_untouched_source_builds_no_containers(source, tmp_path, monkeypatch):
    for name in ("construct", "build"):
        monkeypatch.delattr(BuildManager, name)
    with open_nwb(source) as reader, NWBZarrIO(tmp_path / "out.zarr", "w") as writer:
        writer.export(reader)
    assert differing(tmp_path / "out.zarr", source) == set()


def test_reading_alone_changes_nothing(source):
    assert differing(export(source, lambda nwb: None), source) == set()


@pytest.mark.parametrize("passes_file", [True, False])
def test_an_added_container_is_the_only_change(source, passes_file):
    target = export(source, lambda nwb: nwb.add_acquisition(series()), passes_file=passes_file)
    assert differing(target, source) == {"/acquisition/series"}


@pytest.mark.parametrize(
    ("change", "path", "read", "expected"),
    [
        (lambda nwb: nwb.subject.fields.update(age="P1D"), "/general/subject/age", lambda nwb: nwb.subject.age, "P1D"),
        (lambda nwb: nwb.subject.fields.pop("age"), "/general/subject/age", lambda nwb: nwb.subject.age, None),
        (
            lambda nwb: nwb.acquisition["speed"].fields.update(comments="new"),
            "/acquisition/speed",
            lambda nwb: nwb.acquisition["speed"].comments,
            "new",
        ),
        (
            lambda nwb: nwb.acquisition["speed"].fields.update(unit="km/h"),
            "/acquisition/speed/data",
            lambda nwb: nwb.acquisition["speed"].unit,
            "km/h",
        ),
        (
            lambda nwb: nwb.acquisition["speed"].fields.update(data=np.ones(200)),
            "/acquisition/speed/data",
            lambda nwb: nwb.acquisition["speed"].data[7],
            1,
        ),
        (
            lambda nwb: nwb.trials.stimulus.transform(lambda data: list("abcd")),
            "/intervals/trials/stimulus",
            lambda nwb: nwb.trials.stimulus[3],
            "d",
        ),
        (
            lambda nwb: nwb.trials.stop_time.transform(lambda data: nwb.trials.start_time.data),
            "/intervals/trials/stop_time",
            lambda nwb: nwb.trials.stop_time[3],
            3,
        ),
    ],
)
def test_an_edit_that_leaves_modified_false(source, change, path, read, expected):
    target = export(source, change)
    assert read(load(target)) == expected
    assert differing(target, source) == {path}


def test_new_storage_settings(source):
    def change(nwb):
        nwb.acquisition["lfp"].set_data_io("data", ZarrDataIO, data_io_kwargs={"chunks": (100, 4)})
        nwb.trials.timeseries.set_data_io(ZarrDataIO, {"chunks": (3,)})

    target = export(source, change)
    assert load(target).acquisition["lfp"].data.chunks == (100, 4)
    assert load(target).trials.timeseries.data.dataset.chunks == (3,)
    assert differing(target, source) == set()


def test_new_object_ids(source):
    with open_nwb(source) as io:
        before = set(io.read().objects)
    assert not before & set(load(export(source, lambda nwb: nwb.generate_new_id())).objects)


def test_a_removed_container_is_gone(source):
    def change(nwb):
        nwb.fields.pop("subject").reset_parent()

    assert differing(export(source, change), source) == {"/general/subject"}


def test_references_follow_a_container_that_moves(source):
    def change(nwb):
        speed = nwb.acquisition.pop("speed")
        speed.reset_parent()
        nwb.create_processing_module("behavior", "moved here").add(speed)

    target = export(source, change)
    nwbfile = load(target)
    assert nwbfile.trials["timeseries"][0][1].timeseries is nwbfile.processing["behavior"]["speed"]
    assert (target / "processing/behavior/speed/extra/zarr.json").exists()
    assert verify(target) == []


@pytest.mark.parametrize("successor", [None, "speed"])
def test_a_reference_to_a_removed_container_is_refused(source, successor):
    def change(nwb):
        nwb.acquisition.pop("speed")
        if successor:
            nwb.add_acquisition(series(successor))

    with pytest.raises(UnsupportedDataError, match="/acquisition/speed"):
        export(source, change)
    assert not source.with_name("out.zarr").exists()


@pytest.mark.parametrize("reads_containers", [False, True])
def test_edits_to_builders(source, tmp_path, reads_containers):
    with open_nwb(source) as reader, NWBZarrIO(tmp_path / "out.zarr", "w") as writer:
        if reads_containers:
            reader.read()
        root = reader.read_builder()
        root["acquisition/lfp"].set_attribute("comments", "edited")
        root["analysis"].set_dataset(DatasetBuilder("note", "added"))
        writer.export(reader)
    assert load(tmp_path / "out.zarr").acquisition["lfp"].comments == "edited"
    assert differing(tmp_path / "out.zarr", source) == {"/acquisition/lfp", "/analysis/note"}


def test_the_source_is_left_usable(source):
    with open_nwb(source) as reader:
        nwbfile = reader.read()
        nwbfile.add_acquisition(series())
        for name in ("first.zarr", "second.zarr"):
            with NWBZarrIO(source.with_name(name), "w") as writer:
                writer.export(reader, nwbfile)
            assert differing(source.with_name(name), source) == {"/acquisition/series"}
        assert nwbfile.trials["timeseries"][0][0].timeseries is nwbfile.acquisition["lfp"]


def test_without_cached_schemas(source):
    assert not (export(source, lambda nwb: None, cache_spec=False) / "specifications").exists()


def test_a_store_is_not_exported_onto_itself(example_store):
    before = snapshot(example_store)
    with (
        NWBZarrIO(example_store, "r") as reader,
        NWBZarrIO(example_store, "w") as writer,
        pytest.raises(UnsupportedOperation, match="onto itself"),
    ):
        writer.export(reader)
    assert snapshot(example_store) == before


def test_a_source_inside_the_destination_survives(example_file, example_store):
    inner = example_store / "inner.nwb"
    inner.write_bytes(example_file.read_bytes())
    with (
        NWBHDF5IO(inner, "r") as reader,
        NWBZarrIO(example_store, "w") as writer,
        pytest.raises(UnsupportedDataError, match="would delete"),
    ):
        writer.export(reader)
    assert inner.read_bytes() == example_file.read_bytes()


@pytest.mark.parametrize("is_edited", [False, True])
def test_work_does_not_grow_with_reference_rows(tmp_path, monkeypatch, is_edited):
    calls = []

    def counted(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, **options: calls.append(name) or original(*args, **options))

    def work(rows):
        nwbfile = nwbfile_with(series("a"), series("b"))
        for row in range(rows):
            nwbfile.add_epoch(0.0, 1.0, timeseries=[nwbfile.acquisition["ab"[row % 2]]])
        path = save(nwbfile, tmp_path / f"{rows}.nwb")
        calls.clear()
        with NWBHDF5IO(path, "r") as reader, NWBZarrIO(tmp_path / f"{rows}.zarr", "w") as writer:
            if is_edited:
                reader.read().add_acquisition(series())
            writer.export(reader)
        column = load(tmp_path / f"{rows}.zarr").epochs.timeseries
        assert "".join(column[row].timeseries.name for row in range(rows)) == "ab" * (rows // 2)
        return sorted(calls)

    for owner, name in (
        (Folder, "write"),
        (LinkResolver, "follow"),
        (HDF5IO, "get_container"),
        (AbstractH5TableDataset, "__getitem__"),
        (h5py.h5r, "dereference"),
    ):
        counted(owner, name)
    few = work(10)
    assert {"write", "follow"} <= set(few)
    assert work(400) == few


@pytest.mark.parametrize(("first", "second"), [("a.zarr", "b.zarr"), ("a.zarr", "b.nwb"), ("a.nwb", "b.zarr")])
@pytest.mark.parametrize("is_edited", [False, True])
def test_what_the_source_has_streamed_is_exported_from_its_file(tmp_path, first, second, is_edited):
    reserved = ZarrDataIO(shape=(3,), dtype="f8") if first == "a.zarr" else H5DataIO(shape=(3,), dtype=np.dtype("f8"))
    with open_nwb(save(nwbfile_with(), tmp_path / first), "r+") as io:
        nwbfile = io.read()
        nwbfile.add_acquisition(series("streamed", DataChunkIterator(iter([1.0, 2.0]))))
        nwbfile.add_acquisition(series("wrapped", H5DataIO(DataChunkIterator([3.0, 4.0]), compression="gzip")))
        nwbfile.add_acquisition(series("reserved", reserved))
        io.write(nwbfile)
        reserved.dataset[:] = [5, 6, 7]
        if is_edited:
            nwbfile.add_stimulus(series("new", DataChunkIterator([8.0])))
        with open_nwb(tmp_path / second, "w") as destination:
            destination.export(io, nwbfile=nwbfile, write_args={"link_data": False})
    with open_nwb(tmp_path / second) as io:
        nwbfile = io.read()
        found = {name: item.data[:].tolist() for name, item in nwbfile.acquisition.items()}
        assert found == {"streamed": [1, 2], "wrapped": [3, 4], "reserved": [5, 6, 7]}
        assert [item.data[0] for item in nwbfile.stimulus.values()] == [8] * is_edited


@pytest.mark.parametrize("second", ["b.zarr", "b.nwb"])
def test_a_second_export_of_one_iterator_is_refused(example_store, tmp_path, second):
    with NWBZarrIO(example_store, "r") as io:
        nwbfile = io.read()
        nwbfile.add_acquisition(series(data=DataChunkIterator(iter([1.0, 2.0]))))
        with NWBZarrIO(tmp_path / "a.zarr", "w") as destination:
            destination.export(io, nwbfile=nwbfile)
        with open_nwb(tmp_path / second, "w") as destination, pytest.raises(UnsupportedDataError, match="used up"):
            destination.export(io, nwbfile=nwbfile, write_args={"link_data": False})
