import pickle

import numpy as np
import pytest
import zarr

from hdmf_zarr import NWBZarrIO, ZarrIO, verify
from hdmf_zarr.utils import HDMFZarrArray


@pytest.fixture
def root(example_store):
    with NWBZarrIO(example_store, "r") as io:
        yield io._file


def test_it_is_a_zarr_group_that_gives_lazy_arrays(root):
    speed = root["acquisition"]["speed"]
    assert isinstance(root, zarr.Group)
    assert (root.name, speed.name, speed.basename) == ("/", "/acquisition/speed", "speed")
    assert speed == root["/acquisition/speed/"] != root["acquisition"]
    assert [(name, type(node)) for name, node in speed.arrays()] == [
        ("data", HDMFZarrArray),
        ("timestamps", HDMFZarrArray),
    ]
    assert list(root["acquisition"].group_keys()) == ["lfp", "speed"]
    assert (len(speed), sorted(speed)) == (2, ["data", "timestamps"])
    assert "speed/data" in dict(root["acquisition"].members(max_depth=None))


def test_a_missing_member(root):
    assert "nothing" not in root
    assert root.get("nothing") is None
    with pytest.raises(KeyError):
        root["../nothing"]


def test_the_root_shows_whether_it_is_consolidated(root, tmp_path):
    assert "acquisition" in root.metadata.consolidated_metadata.metadata
    with NWBZarrIO(root.store.path, "r") as source, NWBZarrIO(tmp_path / "loose", "w") as io:
        io.export(source, consolidate_metadata=False)
    assert ZarrIO(tmp_path / "loose", "r")._file.metadata.consolidated_metadata is None


def test_it_can_be_pickled(root):
    assert pickle.loads(pickle.dumps(root["acquisition"]))["speed/data"][0] == pytest.approx(0.2)


def test_zarrs_own_methods_change_the_store(example_store):
    with ZarrIO(example_store, "r+") as io:
        group = io._file.require_group("analysis").create_group("mine", attributes={"a": 1})
        array = group.create_array("values", shape=(3,), dtype="i2")
        array[1:] = [5, 6]
        array.append([7])
        group.attrs["b"] = 2
        del io._file["general/subject"]
    root = zarr.open_group(example_store, mode="r", use_consolidated=True)
    assert root["analysis/mine/values"][:].tolist() == [0, 5, 6, 7]
    assert dict(root["analysis/mine"].attrs) == {"a": 1, "b": 2}
    assert "general/subject" not in root
    assert not (example_store / "general/subject").exists()
    assert verify(example_store) == []


def test_a_group_that_is_open_for_reading_cannot_be_changed(root):
    with pytest.raises(ValueError, match="read-only"):
        root.create_group("new")


def test_a_name_that_starts_like_the_journals_is_an_ordinary_one(tmp_path):
    with ZarrIO(tmp_path / "store", "w") as io:
        io._file.create_array(".hdmf-zarr.notes", data=np.arange(3))
    with ZarrIO(tmp_path / "store", "r+") as io:
        del io._file[".hdmf-zarr.notes"]
    assert sorted(path.name for path in (tmp_path / "store").iterdir()) == ["zarr.json"]
