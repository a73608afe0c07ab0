"""Reading a pickle as plain data.

``pickle.Unpickler`` is not used, even with a ``find_class`` of our own: it would still let a file allocate any amount
of memory, overflow the C stack by hashing nested tuples, and call ``__setstate__`` on whatever it was given.
"""

import pickle
import pickletools
from contextlib import suppress

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdmf_zarr.errors import UnsafePickleCodecError
from hdmf_zarr.formats.zarr2.pickles import Factory, Global, Items, load_pickle
from tests.formats.zarr2.stores import objects, pointer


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


PROTOCOLS = pytest.mark.parametrize("protocol", [3, 4, 5])
ROWS = np.array([(n, 70000 * n, pointer(f"/a{n}")) for n in range(300)], [("a", "i4"), ("b", "i4"), ("c", "O")])
RECORDS = np.array([(1, "é"), (2, "")], [("n", ">i2"), ("label", "U3")])
PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary(),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(st.text(), inner),
)


@given(PLAIN, st.sampled_from([3, 4, 5]))
def test_plain_data_is_what_pickle_gives(value, protocol):
    assert repr(load_pickle(pickle.dumps(value, protocol))) == repr(value)


@PROTOCOLS
@pytest.mark.parametrize(
    "values",
    [
        ROWS,
        RECORDS,
        np.array([("a", b"b")], [("text", h5py.string_dtype()), ("bytes", h5py.string_dtype("ascii"))]),
        objects("é" * 300, b"\xff" * 300, None),
        np.asfortranarray(np.arange(6).reshape(2, 3)),
        np.asfortranarray(np.arange(6).reshape(2, 3).astype(object)),
        np.zeros((0, 2), object),
    ],
)
def test_arrays_are_their_elements_in_row_major_order(values, protocol):
    assert load_pickle(pickle.dumps(values, protocol)) == Items(values.shape, values.ravel().tolist())


@PROTOCOLS
def test_numpy_scalars_and_records_are_python_values(protocol):
    scalars = [np.int32(-1), np.float32(0.5), np.True_, np.str_("é"), np.str_(""), np.bytes_(b"b"), RECORDS[0], ROWS[1]]
    assert load_pickle(pickle.dumps(scalars, protocol)) == [scalar.item() for scalar in scalars]


@pytest.mark.parametrize(
    ("data", "name"),
    [
        (b"cnumpy\nload\n.", "numpy.load"),
        (b"cnumpy\nndarray.tofile\n.", "numpy.ndarray.tofile"),
        (b"chdmf_zarr.utils\nZarrDataIO\n.", "ZarrDataIO"),
        (b"(ibuiltins\nprint\n.", "builtins.print"),
        (b"\x8c\x01\x1b\x8c\x01a\x93.", r"\\x1b\.a"),
        (b"\x82\x01.", "EXT1"),
        (b"NQ.", "BINPERSID"),
        (pickle.dumps({1}), "EMPTY_SET"),
    ],
)
def test_anything_else_is_refused_by_name(data, name):
    with pytest.raises(UnsafePickleCodecError, match=name):
        load_pickle(data)


def _array_with_state(*state):
    class Forged:
        def __reduce__(self):
            return *objects().__reduce__()[:2], (1, *state)

    return Forged()


SHARED = [None] * 5000


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"NN.",
        b"cbuiltins\nbytes\nJ\xff\xff\xff\x7f\x85R.",
        b"\x8e" + b"\xff" * 8 + b".",
        b"cnumpy\nndarray\nJ\xff\xff\xff\x7f\x85R.",
        b"cnumpy\ndtype\n}b.",
        b"})" + b"\x85" * 200_000 + b"Ns.",
        pickle.dumps(_array_with_state((1,), np.dtype(object), False, b"pointers")),
        pickle.dumps(_array_with_state((2**40,), np.dtype(object), False, [])),
        pickle.dumps(_array_with_state((2**40,), np.dtype("U0"), False, b"")),
        pickle.dumps(_array_with_state((1,), np.dtype("U1"), False, b"\xff" * 4)),
        pickle.dumps([_array_with_state((5000,), np.dtype(object), False, SHARED) for _ in range(1000)]),
    ],
    ids=range(12),
)
def test_what_would_crash_or_exhaust_an_unpickler_is_an_error(data):
    with pytest.raises(ValueError):
        load_pickle(data)


def test_a_far_memo_slot_allocates_nothing():
    assert load_pickle(b"K\x07r\xff\xff\xff\x7f.") == 7


SEEDS = [pickle.dumps(value, p) for p in (3, 5) for value in (ROWS[:2], RECORDS, objects(RECORDS[0], ROWS[0]))]
PIECES = [
    [data[start:stop] for start, stop in zip(starts, [*starts[1:], None], strict=True)]
    for data in SEEDS
    for starts in [[at for _, _, at in pickletools.genops(data)]]
]


@given(st.randoms(use_true_random=False))
def test_mangled_pickles_load_or_are_value_errors(random):
    for _ in range(10):
        pieces = list(random.choice(PIECES))
        for _ in range(random.randint(1, 3)):
            other = random.choice(random.choice(PIECES))
            pieces[random.randrange(len(pieces))] = random.choice([other, other[:-1] + random.randbytes(1), b""])
        with suppress(ValueError):
            load_pickle(b"".join(pieces))
