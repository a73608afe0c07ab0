"""The changes for an export, by the cheapest route that loses no edit.

A source that was only opened is copied node for node. One whose builders were read goes through them. Only one
whose containers were read is rebuilt.
"""

import numpy as np
import pytest
from hdmf.backends.errors import UnsupportedOperation
from hdmf.backends.hdf5 import H5DataIO
from hdmf.build import BuildManager, DatasetBuilder
from hdmf.data_utils import DataChunkIterator
from pynwb import NWBHDF5IO

from hdmf_zarr import NWBZarrIO, ZarrDataIO
from hdmf_zarr.errors import UnsupportedDataError
from tests.export.exporting import differing, export
from tests.support.files import load, nwbfile_with, open_nwb, save, series, snapshot


def test_an_untouched_source_builds_no_containers(source, tmp_path, monkeypatch):
    for name in ("construct", "build"):
        monkeypatch.delattr(BuildManager, name)
    with open_nwb(source) as reader, NWBZarrIO(tmp_path / "out.zarr", "w") as writer:
        writer.export(reader)
    assert differing(tmp_path / "out.zarr", source) == set()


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


def test_a_store_is_not_exported_onto_itself(example_store):
    before = snapshot(example_store)
    with (
        NWBZarrIO(example_store, "r") as reader,
        NWBZarrIO(example_store, "w") as writer,
        pytest.raises(UnsupportedOperation, match="onto itself"),
    ):
        writer.export(reader)
    assert snapshot(example_store) == before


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


def test_without_cached_schemas(source):
    assert not (export(source, lambda nwb: None, cache_spec=False) / "specifications").exists()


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


@pytest.mark.parametrize("name", ["bare.nwb", "bare.zarr"])
def test_a_source_without_schemas_gets_them(tmp_path, name):
    source = save(nwbfile_with(series()), tmp_path / name, cache_spec=False)
    target = export(source, lambda nwb: None)
    assert {"core", "hdmf-common"} <= {path.name for path in (target / "specifications").iterdir()}
    assert differing(target, source) == set()
