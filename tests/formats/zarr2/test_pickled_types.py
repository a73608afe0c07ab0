import pickle

import numpy as np
import pytest

from hdmf_zarr.errors import UnsafePickleCodecError
from hdmf_zarr.formats.zarr2.pickled_types import Factory, Global, Items
from hdmf_zarr.formats.zarr2.pickles import load_pickle
from tests.formats.zarr2.stores import objects


def test_the_names_of_numpy_1_and_of_the_reference_class():
    data = pickle.dumps(objects(np.int8(3)), 3).replace(b"numpy._core", b"numpy.core")
    assert load_pickle(data).flat == [3]
    reference = b"\x80\x03chdmf_zarr.utils\nZarrReference\n)\x81(\x8c\x04path\x8c\x02/au."
    assert load_pickle(reference) == {"path": "/a"}


class Touches:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


@pytest.mark.parametrize("protocol", range(6))
def test_a_call_is_refused_by_name_and_not_made(tmp_path, protocol):
    with pytest.raises(UnsafePickleCodecError, match=r"io\.open"):
        load_pickle(pickle.dumps(Touches(tmp_path / "touched"), protocol))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("order", "CF")
def test_an_array_from_bytes_is_numpys(order):
    values = np.arange(6, dtype=">i2").reshape(2, 3)
    arguments = values.tobytes(order), values.dtype, values.shape, order
    assert Factory(0).call(Global.ARRAY_FROM_BYTES, arguments, 0) == Items((2, 3), list(range(6)))


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (Global.LABEL, ()),
        (Global.ARRAY_TYPE, ((1,),)),
        (Global.SCALAR, (np.dtype(object), bytes(8))),
        (Global.SCALAR, (np.dtype("i4"), bytes(3))),
    ],
)
def test_an_allowed_name_is_called_only_as_numpy_calls_it(function, arguments):
    with pytest.raises(TypeError):
        Factory(0).call(function, arguments, 0)
