import h5py
import numpy as np
import pytest

from hdmf_zarr import ZarrIO
from hdmf_zarr.errors import InvalidStoreError, NotFoundError, SourceError
from tests.formats.lindi.indexes import lindi, root_of, zarray
from tests.support.hdf5 import hdf5_file


@pytest.mark.parametrize("size", [100, 1000, 5000, 200_000, 2_109_000])
def test_a_truncated_archive_is_an_error(samples, tmp_path, size):
    (tmp_path / "a.lindi.tar").write_bytes((samples / "rich_appended.nwb.lindi.tar").read_bytes()[:size])
    with pytest.raises(InvalidStoreError, match="damaged"):
        ZarrIO(tmp_path / "a.lindi.tar", "r", index_source=samples / "rich.nwb")


def test_a_relative_url_is_beside_the_index_or_else_in_the_working_directory(tmp_path, monkeypatch):
    index = lindi(tmp_path, {"x/.zarray": zarray([2]), "x/0": ["data.bin", 2, 4]})
    (other := tmp_path / "other").mkdir()
    (other / "data.bin").write_bytes(bytes(range(8)))
    monkeypatch.chdir(other)
    assert root_of(index)["x"].data[:].tolist() == [1, 2]
    (tmp_path / "data.bin").unlink()
    assert root_of(index)["x"].data[:].tolist() == [0x0302, 0x0504]
    (other / "data.bin").rename(other / "moved.bin")
    with pytest.raises(NotFoundError, match=r"data\.bin"):
        root_of(index)
    assert root_of(index, index_source="moved.bin")["x"].data[0] == 0x0302


@pytest.mark.parametrize("change", [{"padding": 50}, {"object_id": "other"}, {"dtype": "u2"}])
def test_a_source_that_was_written_again_is_noticed_without_a_stamp(tmp_path, change):
    def write(padding=1, object_id="id", dtype="i2"):
        def fill(file):
            file.attrs["object_id"] = object_id
            file["a"], file["x"], file["z"] = np.zeros(padding), np.arange(9, dtype=dtype), np.zeros(500)

        with h5py.File(hdf5_file(tmp_path / "a.h5", fill)) as file:
            return file["x"].id.get_offset()

    index = lindi(tmp_path, {".zattrs": {"object_id": "id"}, "x/.zarray": zarray([9]), "x/0": ["a.h5", write(), 18]})
    assert root_of(index)["x"].data[:].tolist() == list(range(9))
    write(**change)
    with pytest.raises(SourceError, match="has changed"):
        root_of(index)


def test_one_index_source_cannot_stand_for_two_files(tmp_path):
    index = lindi(tmp_path, {"x/.zarray": zarray([4], [2]), "x/0": ["one.bin", 0, 4], "x/1": ["two.bin", 0, 4]})
    with pytest.raises(SourceError, match=r"both one\.bin and two\.bin"):
        root_of(index, index_source=tmp_path / "data.bin")
