"""Any sequence of changes to an array leaves what NumPy would, for us and for plain zarr."""

import numpy as np
import pytest
import zarr
from hdmf.build import DatasetBuilder, GroupBuilder
from hypothesis import given
from hypothesis import strategies as st

from hdmf_zarr import ZarrDataIO, ZarrIO, verify
from hdmf_zarr.edit import buffer as buffered

LAYOUTS = [{}, {"chunks": (3, 2)}, {"chunks": (2, 2), "shards": (6, 4)}]


def create(store, data):
    with ZarrIO(store, "w") as io:
        io.write_builder(GroupBuilder("root", datasets=[DatasetBuilder("data", data)]))


@given(data=st.data(), layout=st.sampled_from(LAYOUTS), buffer_bytes=st.sampled_from([0, 16, 1 << 20]))
def test_appends_assignments_and_resizes(tmp_path_factory, data, layout, buffer_bytes):
    store, model = tmp_path_factory.mktemp("edits") / "store", np.arange(12).reshape(4, 3)
    create(store, ZarrDataIO(model.astype("u1"), fillvalue=7, **layout))
    numbers = st.sampled_from([0, 7, 200, 300, -1, 70_000])
    for _ in range(2):
        with pytest.MonkeyPatch.context() as patch, ZarrIO(store, "r+") as io:
            patch.setattr(buffered, "_BUFFER_BYTES", buffer_bytes)
            array = io.read_builder()["data"].data
            for change in data.draw(st.lists(st.sampled_from(["append", "assign", "resize"]), max_size=5)):
                if change == "append":
                    rows = np.full((data.draw(st.integers(1, 8)), model.shape[1]), data.draw(numbers))
                    array.append(rows)
                    model = np.concatenate([model, rows])
                elif change == "assign":
                    key = tuple(slice(data.draw(st.integers(0, 9)), None, data.draw(st.integers(1, 3))) for _ in "xy")
                    array[key] = model[key] = data.draw(st.integers(0, 255))
                else:
                    shape = (data.draw(st.integers(1, 14)), data.draw(st.integers(1, 6)))
                    array.resize(shape)
                    kept, resized = tuple(map(slice, map(min, shape, model.shape))), np.full(shape, 7)
                    resized[kept], model = model[kept], resized
                assert array[...].tolist() == model.tolist()
        assert zarr.open_array(store / "data")[...].tolist() == model.tolist()
    assert verify(store) == []


def test_text_that_outgrows_its_field(tmp_path):
    create(tmp_path / "store", np.array([(1, "short")], [("n", "i1"), ("text", object)]))
    with ZarrIO(tmp_path / "store", "r+") as io:
        io.read_builder()["data"].data.append([(1000, "long " * 500)])
    assert zarr.open_array(tmp_path / "store/data")[:].tolist() == [(1, "short"), (1000, "long " * 500)]
