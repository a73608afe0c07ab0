"""Taking over hdmf's export leaves all else as it was."""

import copy

import h5py
import numpy as np
import pytest
from hdmf.backends.errors import UnsupportedOperation
from hdmf.backends.hdf5 import HDF5IO
from hdmf.backends.io import HDMFIO
from pynwb import NWBHDF5IO, get_manager

from hdmf_zarr import NWBZarrIO
from hdmf_zarr.workarounds import hdmf as workarounds
from tests.formats.hdf5.writing.judge import raw_chunks
from tests.support.files import open_nwb, series
from tests.support.oracle import assert_same_contents, contents

LFP = "acquisition/lfp/data"


def export(source, path, nwbfile=None):
    with open_nwb(path, "w") as io:
        io.export(source, nwbfile, write_args={"link_data": False})
    return path


def test_hdmf_still_has_what_is_relied_on(tmp_path):
    with open_nwb(tmp_path / "out.nwb", "w") as io:
        assert any(found is io for found in workarounds.hdf5_ios_in_mode_w())
    assert not any(found is io for found in workarounds.hdf5_ios_in_mode_w())
    assert callable(getattr(HDF5IO, workarounds.SPEC_CACHING_METHOD))


def test_the_source_reads_the_same_afterwards(example_file, example_store, tmp_path):
    with open_nwb(example_store) as source:
        nwbfile, root = source.read(), source.read_builder()
        before, data = contents(root), nwbfile.acquisition["lfp"].data
        for name in "first.nwb", "second.nwb":
            assert raw_chunks(export(source, tmp_path / name, nwbfile), LFP) == raw_chunks(example_file, LFP)
        assert source.read() is nwbfile and source.manager.get_builder(nwbfile) is root
        assert nwbfile.acquisition["lfp"].data is data
        assert nwbfile.units["electrode_group"][0] is nwbfile.electrode_groups["shank"]
        assert_same_contents(contents(root), before)


def test_unsaved_rows_are_exported_and_still_saved(example_store, tmp_path):
    with open_nwb(example_store, "r+") as source:
        nwbfile = source.read()
        nwbfile.add_acquisition(series("new", np.arange(9.0)))
        nwbfile.add_trial(4.0, 5.0, stimulus="late", timeseries=[nwbfile.acquisition["new"]])
        export(source, tmp_path / "back.nwb", nwbfile)
        source.write(nwbfile)
    for path in tmp_path / "back.nwb", example_store:
        with open_nwb(path) as io:
            trials = io.read().trials
            assert (trials["stimulus"][4], trials["timeseries"][4][0].timeseries.name) == ("late", "new")


def test_a_manager_that_is_shared(example_file, example_store, tmp_path):
    manager = get_manager()
    with NWBZarrIO(example_store, "r", manager=manager) as store, NWBHDF5IO(example_file, manager=manager) as file:
        store.read()
        assert store.manager is manager
        with NWBHDF5IO(tmp_path / "ours.nwb", "w", manager=manager) as io:
            io.export(store, write_args={"link_data": False})
        export(file, tmp_path / "hdmfs.nwb")
    assert raw_chunks(tmp_path / "ours.nwb", LFP) == raw_chunks(example_file, LFP)
    with open_nwb(tmp_path / "ours.nwb") as ours, open_nwb(tmp_path / "hdmfs.nwb") as hdmfs:
        assert_same_contents(ours, hdmfs)


def test_a_destination_that_is_an_open_file(example_file, example_store, tmp_path):
    with (
        open(tmp_path / "back.nwb", "w+b") as stream,
        open_nwb(example_store) as source,
        NWBHDF5IO(file=h5py.File(stream, "w"), mode="w") as io,
    ):
        io.export(source, write_args={"link_data": False})
    assert raw_chunks(tmp_path / "back.nwb", LFP) == raw_chunks(example_file, LFP)


class OtherBackend(HDMFIO):
    open = close = read_builder = can_read = load_namespaces = load_namespaces_io = lambda self: None

    def write_builder(self, builder):
        self.written = builder


def test_another_backend_gets_the_builders_that_hdmf_makes(example_store, tmp_path):
    with open_nwb(example_store) as source, open_nwb(tmp_path / "unrelated.nwb", "w"):
        other = OtherBackend(source=str(tmp_path / "other"))
        other.export(source, clear_cache=True)
        assert other.written[LFP].data.shape == (10_000, 16)


def test_the_cache_can_still_be_cleared(example_store, tmp_path):
    with open_nwb(example_store) as source, open_nwb(tmp_path / "back.nwb", "w") as io:
        nwbfile = source.read()
        source.manager.clear_cache()
        assert source.manager.get_builder(nwbfile) is None
        io.export(source, write_args={"link_data": False})
        assert io._file[LFP].compression == "gzip"


def test_a_copy_of_the_manager_stands_alone(example_store):
    with open_nwb(example_store) as source:
        nwbfile, manager = source.read(), source.manager
        twin = copy.deepcopy(manager.clear_cache, {id(manager): get_manager()})
        twin()
        assert manager.get_builder(nwbfile) is not None


def test_a_closed_source_is_refused(example_store, tmp_path):
    with open_nwb(example_store) as source:
        nwbfile = source.read()
    with pytest.raises(UnsupportedOperation, match="closed"):
        export(source, tmp_path / "back.nwb", nwbfile)
