"""A store of each format version, as the release that introduced it wrote it. Never regenerate one."""

import tarfile
from pathlib import Path

import h5py
import numpy as np
import pytest

from hdmf_zarr import NWBZarrIO, verify
from hdmf_zarr.errors import DamagedChunkError
from hdmf_zarr.formats.zarr3.documents import FORMAT_VERSION
from tests.support.files import load

pytestmark = pytest.mark.filterwarnings("ignore:the link /analysis/dangling")


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def folder(request, tmp_path):
    """Holds ``source.nwb``, and ``store.zarr``, which was converted from it."""
    with tarfile.open(Path(__file__).with_name(f"version-{request.param}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_it_equals_its_source(folder):
    assert verify(folder / "store.zarr", against=folder / "source.nwb") == []


def test_its_notes_are_understood(folder):
    with NWBZarrIO(folder / "store.zarr", "r") as io:
        nwbfile, odd = io.read(), io.read_builder()["analysis"]
    assert nwbfile.trials["timeseries"][0][1].timeseries is nwbfile.acquisition["speed"]
    assert np.isnan(nwbfile.acquisition["speed"].resolution)
    assert (odd["gain"], odd["gain"].dtype) == (np.float32(0.1), "f4")
    assert odd["raw"].data[:].tolist() == [b"\xff\xfe", "plain"]
    assert h5py.check_enum_dtype(odd["colours"].data.dtype) == {"red": 0, "blue": 7}
    assert odd["sparse"].data[[0, 500]].tolist() == [-1, 9]


def test_its_chunk_record_is_understood(folder):
    (folder / "store.zarr/analysis/sharded/c.0").unlink()
    with NWBZarrIO(folder / "store.zarr", "r") as io, pytest.raises(DamagedChunkError):
        io.read_builder()["analysis/sharded"].data[0]


def test_it_can_be_appended_to(folder):
    with NWBZarrIO(folder / "store.zarr", "r+") as io:
        nwbfile = io.read()
        nwbfile.add_trial(0.1, 0.2, stimulus="new", timeseries=[nwbfile.acquisition["speed"]])
        io.write(nwbfile)
    assert load(folder / "store.zarr").trials.stimulus[:].tolist() == ["grating", "new"]
