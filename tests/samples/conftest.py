from functools import partial

import pytest

from hdmf_zarr.places.folder import Folder
from hdmf_zarr.samples import TensorStoreZarrReader, ZarrReader
from tests.samples.groups import cloud, write_group


@pytest.fixture(params=[ZarrReader, TensorStoreZarrReader], ids=["direct", "tensorstore"])
def reader_class(request):
    if request.param is TensorStoreZarrReader:
        pytest.importorskip("tensorstore")
    return request.param


@pytest.fixture
def read(reader_class):
    return partial(reader_class, output="numpy")


@pytest.fixture(scope="session")
def clouds(tmp_path_factory):
    """Six samples, v3 and v2 in turn. Tests must leave them as they are."""
    folder = tmp_path_factory.mktemp("clouds").resolve()
    for number in (3, 0, 5, 1, 4, 2):
        attributes = {"speed": 30.5 + number, "solver": f"run {number}"}
        write_group(folder / f"s{number}.zarr", cloud(number), attributes, zarr_format=3 - number % 2)
    return folder


@pytest.fixture
def keys_read(monkeypatch):
    """The path of every file that this package's own storage tries to read."""
    keys, read = [], Folder.read

    def counted(self, key, *span):
        keys.append(f"{self.location}/{key}")
        return read(self, key, *span)

    monkeypatch.setattr(Folder, "read", counted)
    return keys


@pytest.fixture
def torch():
    pytest.importorskip("tensordict")
    return pytest.importorskip("torch")
