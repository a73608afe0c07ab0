import pytest

from hdmf_zarr.formats.archive import converted_name, sources_among
from hdmf_zarr.formats.finding import Found


@pytest.mark.parametrize(
    ("name", "store", "hdf5"),
    [("a.nwb", "a.nwb.zarr", "a.nwb"), ("x/a.h5.ZARR.zip", "x/a.h5.zarr", "x/a.h5"), ("a.zarr", "a.zarr", "a.nwb")],
)
def test_names(name, store, hdf5):
    assert (converted_name(name, False), converted_name(name, True)) == (store, hdf5)


def test_a_result_is_no_source():
    hdf5, old = Found("a.nwb"), Found("old.zarr", zarr_format=2)
    beside, inside, other = (Found(name, zarr_format=3) for name in ("a.nwb.zarr", "out/b.nwb.zarr", "c.nwb.zarr"))
    found = [hdf5, beside, other, old, inside]
    assert sources_among(found, "/data", "/data/out", False) == [hdf5, other, old]
    assert sources_among(found, "/data", "/elsewhere", True) == found[1:]
