"""Fixtures for writers that work side by side."""

import pytest

from hdmf_zarr.edit import modes
from tests.edit.side_by_side import LAYOUTS, write_store


@pytest.fixture(params=LAYOUTS)
def store(request, tmp_path):
    return write_store(tmp_path / "store", request.param)


@pytest.fixture
def ios_as_processes(monkeypatch):
    monkeypatch.setattr(modes, "writers_of", lambda location: [])
