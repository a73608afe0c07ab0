"""Fixtures for writers that work side by side, and a sound file to take parts from."""

import pytest

from hdmf_zarr.edit import modes
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.places.access import Access
from tests.edit.side_by_side import LAYOUTS, write_store


@pytest.fixture(params=LAYOUTS)
def store(request, tmp_path):
    return write_store(tmp_path / "store", request.param)


@pytest.fixture
def ios_as_processes(monkeypatch):
    monkeypatch.setattr(modes, "writers_of", lambda location: [])


@pytest.fixture(scope="module")
def whole(example_file):
    with open_snapshot(example_file, Access()) as snapshot:
        yield snapshot
