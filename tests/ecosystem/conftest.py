"""One session, in HDF5 and as stores made in each way. What a tool makes of the HDF5 file is the right answer."""

import numpy as np
import pytest
from hdmf.backends.hdf5 import H5DataIO
from pynwb.behavior import Position, SpatialSeries
from pynwb.ecephys import LFP, ElectricalSeries

from hdmf_zarr import convert
from tests.formats.zarr2.stores import from_hdf5
from tests.support.files import rich_nwbfile, save, series


def session():
    nwbfile = rich_nwbfile()
    for name in ("nothing", "odd", "words"):
        nwbfile.acquisition.pop(name)
    nwbfile.add_acquisition(series("unknown gain", np.arange(6, dtype="f4"), resolution=np.nan))
    lfp = LFP()
    nwbfile.create_processing_module("ecephys", "filtered signals").add(lfp)
    values = np.arange(4000, dtype="i2").reshape(1000, 4)
    lfp.add_electrical_series(
        ElectricalSeries(
            name="filtered",
            data=H5DataIO(values, chunks=(300, 3), compression="gzip", shuffle=True),
            electrodes=nwbfile.create_electrode_table_region([1, 3, 5, 7], "four channels"),
            rate=500.0,
            conversion=2e-6,
        )
    )
    track = SpatialSeries(
        name="track", data=np.arange(40.0).reshape(20, 2), reference_frame="corner", timestamps=np.arange(20) / 10
    )
    nwbfile.create_processing_module("behavior", "tracking").add(Position(track))
    nwbfile.add_unit_column("quality", "curation", data=["good", "bruité", "good", "mua", "good"])
    return nwbfile


@pytest.fixture
def fresh_session():
    return session()


@pytest.fixture(scope="session")
def twin(tmp_path_factory):
    return save(session(), tmp_path_factory.mktemp("twin") / "session.nwb")


@pytest.fixture(scope="session")
def stores(twin, tmp_path_factory):
    """Tests must not change them."""
    found = {name: tmp_path_factory.mktemp(name) / "session.nwb.zarr" for name in ("written", "converted", "v2")}
    save(session(), found["written"])
    convert(twin, found["converted"])
    from_hdf5(twin, found["v2"])
    return found


@pytest.fixture(params=["written", "converted"])
def v3_store(request, stores):
    return stores[request.param]


@pytest.fixture(params=["written", "converted", "v2"])
def store(request, stores):
    return stores[request.param]
