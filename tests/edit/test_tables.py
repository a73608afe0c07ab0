import pytest
from hdmf.common import AlignedDynamicTable, DynamicTable, VectorData

from hdmf_zarr import NWBZarrIO
from hdmf_zarr.errors import UnsupportedDataError
from tests.support.files import load, nwbfile_with, save, snapshot


def test_half_a_row_is_never_saved(example_store):
    before = snapshot(example_store)
    with pytest.raises(UnsupportedDataError, match="4 ids"), NWBZarrIO(example_store, "r+") as io:
        io.read().trials.start_time.append(9.0)
    assert snapshot(example_store) == before


def test_half_a_row_of_an_aligned_table_is_never_saved(tmp_path):
    parts = [
        DynamicTable(name=name, description=name, columns=[VectorData(name="x", description="numbers", data=[1])])
        for name in "ab"
    ]
    table = AlignedDynamicTable(name="aligned", description="two parts", category_tables=parts)
    store = save(nwbfile_with(table), tmp_path / "aligned.zarr")
    with pytest.raises(UnsupportedDataError, match="'a/id' has 2 rows"), NWBZarrIO(store, "r+") as io:
        io.read().acquisition["aligned"].category_tables["a"].add_row(x=2)
    assert len(load(store).acquisition["aligned"]) == 1


def test_values_past_the_end_of_an_index_are_never_saved(example_store):
    with (
        pytest.raises(UnsupportedDataError, match="81 values, but its index ends at 80"),
        NWBZarrIO(example_store, "r+") as io,
    ):
        io.read().units.spike_times.extend([9.0])
