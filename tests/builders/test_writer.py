import numpy as np
import pytest
import zarr
from hdmf.backends.hdf5 import H5DataIO
from hdmf.build import DatasetBuilder, GroupBuilder
from hdmf.data_utils import DataChunkIterator

from hdmf_zarr import NWBZarrIO, ZarrDataIO, ZarrIO
from tests.builders.nodes import saved
from tests.edit.editing import edit
from tests.support.files import nwbfile_with, series


@pytest.fixture
def io(tmp_path):
    with ZarrIO(tmp_path / "store", "w") as io:
        yield io


def test_a_group_is_written_with_all_below_it(io):
    inner = GroupBuilder("inner", datasets=[DatasetBuilder("data", [1, 2])], attributes={"a": 1})
    group = io.write_group(io._file, GroupBuilder("outer", groups=[inner]))
    assert isinstance(group, zarr.Group)
    assert (group.name, group["inner"].attrs["a"]) == ("/outer", 1)
    assert [ZarrIO.get_zarr_parent_path(node) for node in (io._file, group, group["inner/data"])] == [
        "/",
        "/",
        "/outer/inner",
    ]
    assert saved(io)["outer/inner/data"].data[:].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("data", "dtype", "expected"),
    [
        (10, None, 10),
        ("é", None, "é"),
        (b"bytes", None, "bytes"),
        ([], "int32", []),
        (range(3), "uint8", [0, 1, 2]),
        ([["a"], ["b"]], None, [["a"], ["b"]]),
        ([(1, "a")], [{"name": "n", "dtype": np.int32}, {"name": "s", "dtype": str}], [(1, "a")]),
        (DataChunkIterator(iter(range(3))), None, [0, 1, 2]),
    ],
)
def test_a_dataset_is_written_once(io, data, dtype, expected):
    builder = DatasetBuilder("data", data, dtype=dtype, attributes={"unit": "V"})
    array = io.write_dataset(io._file, builder)
    assert (array[...].tolist(), array.attrs["unit"]) == (expected, "V")
    assert io.write_dataset(io._file, builder) is None
    io.close()
    assert np.asarray(zarr.open_array(f"{io.path}/data")[...]).tolist() == expected


def test_force_data(io):
    assert io.write_dataset(io._file, DatasetBuilder("data", [1]), force_data=[7, 8])[:].tolist() == [7, 8]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ([1, 2], (1, 2)),
        ({"a", "b", "c"}, tuple({"a", "b", "c"})),
        (np.arange(2.0), (0.0, 1.0)),
        ([b"a"], ("a",)),
        (b"text", "text"),
        (np.int8(3), 3),
        (np.bool_(True), True),
        (np.float32(0.5), 0.5),
    ],
    ids=lambda value: type(value).__name__,
)
def test_attributes_become_plain_values(io, value, expected):
    io.write_attributes(io._file, {"value": value})
    found = io._file.attrs["value"]
    assert (found, type(found)) == (expected, type(expected))


def test_an_attribute_that_cannot_be_stored_is_a_type_error(io):
    with pytest.raises(TypeError, match="'odd'"):
        io.write_attributes(io._file, {"odd": object()})


@pytest.mark.parametrize(("exhaust_dci", "expected"), [(True, "aaabbb"), (False, "ababab")])
def test_iterators_run_one_by_one_or_in_turn(tmp_path, exhaust_dci, expected):
    order = []

    class Noting(DataChunkIterator):
        name = None

        def __next__(self):
            chunk = super().__next__()
            order.append(self.name)
            return chunk

    builders = [DatasetBuilder(name, Noting(range(3))) for name in "ab"]
    for builder in builders:
        builder.data.name = builder.name
    with ZarrIO(tmp_path / "store", "w") as io:
        io.write_builder(GroupBuilder("root", datasets=builders), exhaust_dci=exhaust_dci)
        assert io._file["b"][:].tolist() == [0, 1, 2]
    assert "".join(order) == expected


@pytest.mark.parametrize("wrapper", [ZarrDataIO, H5DataIO])
def test_a_reserved_array_is_filled_later(tmp_path, wrapper):
    reserved = wrapper(shape=(6, 2), dtype=np.dtype("i2"), chunks=(2, 2), fillvalue=-1)
    with NWBZarrIO(tmp_path / "reserved.zarr", "w") as io:
        io.write(nwbfile_with(series(data=reserved)))
        reserved.dataset[:2] = 5
    nwbfile = edit(tmp_path / "reserved.zarr", lambda nwb: nwb.acquisition["series"].data.__setitem__(5, 7))
    assert nwbfile.acquisition["series"].data[:, 0].tolist() == [5, 5, -1, -1, -1, 7]
