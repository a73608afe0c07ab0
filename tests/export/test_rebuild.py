import h5py
import pytest
from hdmf.backends.hdf5 import HDF5IO
from hdmf.backends.hdf5.h5_utils import AbstractH5TableDataset
from pynwb import NWBHDF5IO

from hdmf_zarr import NWBZarrIO
from hdmf_zarr.export.rebuild import rebuild
from hdmf_zarr.formats.links import LinkResolver
from hdmf_zarr.places.folder import Folder
from tests.export.exporting import differing
from tests.support.files import load, nwbfile_with, open_nwb, save, series


def test_the_source_is_left_usable(source):
    with open_nwb(source) as reader:
        nwbfile = reader.read()
        nwbfile.add_acquisition(series())
        for name in ("first.zarr", "second.zarr"):
            with NWBZarrIO(source.with_name(name), "w") as writer:
                writer.export(reader, nwbfile)
            assert differing(source.with_name(name), source) == {"/acquisition/series"}
        assert nwbfile.trials["timeseries"][0][0].timeseries is nwbfile.acquisition["lfp"]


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


def test_lazy_text_is_kept_from_hdmf_and_given_back(source):
    with open_nwb(source) as io:
        nwbfile = io.read()
        column = nwbfile.trials.stimulus
        data, read = column.data, io.manager.get_builder(column)
        rebuilt = rebuild(nwbfile, io.manager, "elsewhere")
        built = rebuilt.root["intervals/trials/stimulus"]
        assert built is not read and built.data is not data
        assert rebuilt.hidden[id(built)] is column.data is data
        assert io.manager.get_builder(column) is read
