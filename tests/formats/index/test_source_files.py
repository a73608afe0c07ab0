import pickle
from contextlib import closing

import h5py
import numpy as np
import pytest

from hdmf_zarr.errors import NotFoundError, SourceError, StoreChangedError
from hdmf_zarr.formats.index.source_files import DeferredH5pySource, is_hard_linked, open_source_file
from hdmf_zarr.places.access import Access
from tests.support.hdf5 import hdf5_file

VALUES = np.arange(6, dtype="i2")


@pytest.fixture
def file(tmp_path):
    path = hdf5_file(tmp_path / "a.h5", lambda file: file.update({"group/x": VALUES, "soft": h5py.SoftLink("/group")}))
    candidates = [str(tmp_path / "absent.h5"), str(path)]
    with closing(open_source_file(candidates, str(tmp_path / "a.index"), Access(), None, is_main=True)) as opened:
        yield opened


@pytest.mark.parametrize("is_main", [True, False])
def test_only_a_missing_main_source_can_be_named_when_opening(tmp_path, is_main):
    with pytest.raises(NotFoundError, match=r"absent\.h5, a source of") as caught:
        open_source_file([str(tmp_path / "absent.h5")], str(tmp_path / "a.index"), Access(), None, is_main=is_main)
    assert ("index_source" in str(caught.value)) == is_main


def test_a_file_that_has_gone_is_not_read_from_its_old_handle(file, tmp_path):
    assert bytes(file.read(1, 3)) == b"HDF"
    (tmp_path / "a.h5").unlink()
    with pytest.raises(StoreChangedError, match="has gone"):
        file.read(1, 3)


def test_a_deferred_dataset_reads_again_after_closing_and_from_a_pickle(file):
    source = DeferredH5pySource(file, "/group/x", VALUES.shape, VALUES.dtype)
    assert source.read((slice(1, 3),)).tolist() == [1, 2]
    file.close()
    for each in source, pickle.loads(pickle.dumps(source)):
        assert each.read((slice(4, 6),)).tolist() == [4, 5]


@pytest.mark.parametrize(
    ("path", "shape", "dtype", "cause"),
    [("/group/x", (7,), "i2", "Index it again"), ("/group/x", (6,), "u2", "uint16"), ("/y", (6,), "i2", "read /y")],
)
def test_a_dataset_that_is_not_the_indexed_one_is_refused(file, path, shape, dtype, cause):
    with pytest.raises(SourceError, match=cause):
        DeferredH5pySource(file, path, shape, np.dtype(dtype)).read((slice(0, 1),))


def test_a_path_through_a_soft_link_or_a_dataset_is_not_hard_linked(file):
    asked = ["/group/x", "/soft/x", "/group/x/y", "/absent"]
    assert [path for path in asked if is_hard_linked(file.hdf5(), path)] == ["/group/x"]
