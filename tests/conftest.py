import os

import pytest
from hypothesis import HealthCheck, settings

from hdmf_zarr import convert
from hdmf_zarr.example import write_example

pytest_plugins = ["tests.servers.fixtures"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("seeded"), derandomize=False, max_examples=1500)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


@pytest.fixture(scope="session")
def example_file(tmp_path_factory):
    """An NWB file in HDF5, which tests must not change."""
    path = tmp_path_factory.mktemp("example") / "example.nwb"
    write_example(path, seconds=4)
    return path


@pytest.fixture
def example_store(example_file, tmp_path):
    """A store converted from ``example_file``, for one test alone."""
    path = tmp_path / "example.nwb.zarr"
    convert(example_file, path)
    return path
