import pickle

import numpy as np
import pytest
import zarr
from zarr.storage import MemoryStore

from hdmf_zarr.utils import HDMFZarrArray
from tests.support.arrays import stored

WRAPPERS = [
    HDMFZarrArray,
    lambda x: HDMFZarrArray(x._async_array),
    lambda x: HDMFZarrArray(_async_array=x._async_array),
]


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("wrap", WRAPPERS)
def test_it_reads_and_writes_the_array_that_it_is_built_around(zarr_format, wrap):
    plain = zarr.create_array(MemoryStore(), data=np.arange(4), chunks=(2,), zarr_format=zarr_format)
    data = wrap(plain)
    assert isinstance(data, HDMFZarrArray) and data.store is plain.store and not data.read_only
    assert (len(data), data[-1], data[[3, 0]].tolist(), data.chunks) == (4, 3, [3, 0], (2,))
    data[0], plain[3], data.attrs["unit"] = 9, 7, "V"
    data.oindex[[1]] = 8
    data.append([5])
    assert list(data) == plain[:].tolist() == [9, 8, 2, 7, 5]
    assert plain.attrs["unit"] == "V" and (data == 2).sum() == 1
    data.resize(2)
    assert data.astype("f4")[:].tolist() == plain[:].tolist() == [9, 8]
    assert data.compression in ("zstd", "lz4") and data.compressor is not None and "(2,)" in repr(data)


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("mode", ["r", "r+"])
def test_its_text_is_str_and_it_can_be_pickled_and_written(tmp_path, zarr_format, mode):
    zarr.create_array(tmp_path / "a", shape=(2,), dtype=str, zarr_format=zarr_format)[:] = ["a", "b"]
    data = HDMFZarrArray(zarr.open_array(tmp_path / "a", mode=mode))
    assert (data.dtype, data[:].dtype, type(data[0]), data.read_only) == (object, object, str, mode == "r")
    assert list(pickle.loads(pickle.dumps(data))) == list(stored(tmp_path / "b", data)) == ["a", "b"]


def test_a_scalar(tmp_path):
    assert HDMFZarrArray(zarr.create_array(tmp_path, shape=(), dtype="i4", fill_value=3))[()] == 3


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        (len, 3),
        (list, [0, 1, 2]),
        (lambda data: (data.chunks, data.read_only), ((3,), False)),
        (lambda data: dict(data.attrs), {}),
        (lambda data: data.metadata.shape, (3,)),
        (lambda data: data in {data}, True),
        (lambda data: data.append([3]), (4,)),
        (lambda data: data.__setitem__(0, 5) or data[0], 5),
        (lambda data: hasattr(data, "absent"), False),
    ],
)
def test_a_zarr_array_can_be_given_the_class(use, expected):
    data = zarr.create_array(MemoryStore(), data=np.arange(3))
    data.__class__ = HDMFZarrArray
    assert use(data) == expected
