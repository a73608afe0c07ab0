import shutil

import pytest

from tests.formats.zarr2.stores import from_hdf5, group
from tests.support.files import rich_nwbfile, save


@pytest.fixture
def store(tmp_path):
    """An empty Zarr v2 store."""
    return group(tmp_path / "old.zarr", object_id="root-id")


@pytest.fixture(scope="session")
def twin(tmp_path_factory):
    """The HDF5 file that ``old_nwb`` is made from."""
    path = save(rich_nwbfile(), tmp_path_factory.mktemp("twin") / "twin.nwb")
    from_hdf5(path, path.with_suffix(".zarr"))
    return path


@pytest.fixture
def old_nwb(twin, tmp_path):
    """An NWB file in Zarr v2, for one test alone."""
    return shutil.copytree(twin.with_suffix(".zarr"), tmp_path / "old.nwb.zarr")
