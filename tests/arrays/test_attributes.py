import math

import numpy as np
import pytest
import zarr

from hdmf_zarr import ZarrIO
from hdmf_zarr.errors import ReadOnlyError, UnsupportedDataError
from tests.support.arrays import write_arrays


@pytest.fixture
def store(tmp_path):
    return write_arrays(tmp_path / "store", data=[1, 2])


@pytest.fixture
def attrs(store):
    with ZarrIO(store, "r+") as io:
        yield io._file["data"].attrs


def test_changes_are_saved_with_their_types(store):
    with ZarrIO(store, "r+") as io:
        attrs = io._file["data"].attrs
        attrs.update({"gain": np.float32(0.5), "gone": 1}, resolution=np.nan)
        del attrs["gone"]
        assert sorted(attrs) == ["_DTYPE", "gain", "resolution"]
        assert math.isnan(attrs["resolution"])
    assert zarr.open_array(store / "data").attrs["gain"] == 0.5
    assert type(ZarrIO(store, "r").read_builder()["data"].attributes["gain"]) is np.float32


def test_put_keeps_what_describes_the_node(attrs):
    attrs["old"] = 1
    attrs.put({"new": None})
    assert attrs.asdict() == {"_DTYPE": "int64", "new": None}


@pytest.mark.parametrize("bad", [{"bad": object()}, {5: "five"}])
@pytest.mark.parametrize("method", ["put", "update"])
def test_a_refused_change_changes_nothing(attrs, method, bad):
    attrs["old"] = 1
    with pytest.raises(UnsupportedDataError):
        getattr(attrs, method)({"new": 2} | bad)
    assert attrs.asdict() == {"_DTYPE": "int64", "old": 1}


def test_values_are_copies(attrs):
    given = {"list": [1]}
    attrs["nested"] = given
    given["list"].append(2)
    attrs["nested"]["list"].append(3)
    assert attrs["nested"] == {"list": [1]}


def test_a_tuple_reads_back_as_one_from_the_same_node(attrs):
    attrs["pair"] = (1, 2)
    assert attrs["pair"] == (1, 2)
    attrs["pair"] = [1, 2]
    assert attrs["pair"] == [1, 2]


def test_errors(store):
    attrs = ZarrIO(store, "r")._file.attrs
    with pytest.raises(KeyError):
        del attrs["nothing"]
    with pytest.raises(ReadOnlyError):
        attrs["new"] = 1
