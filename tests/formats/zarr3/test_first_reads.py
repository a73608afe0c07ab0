import warnings

import pytest
import zarr

from hdmf_zarr import NWBZarrIO
from tests.edit.editing import edit
from tests.support.files import load, nwbfile_with, save, series

START = "acquisition/series0/starting_time"


@pytest.fixture
def store(tmp_path):
    return save(nwbfile_with(*(series(f"series{number}") for number in range(30))), tmp_path / "store.zarr")


def start_at(location, **options):
    with warnings.catch_warnings(action="ignore"), NWBZarrIO(location, "r", **options) as io:
        return io.read().acquisition["series0"].starting_time


def assign_with_plain_zarr(store):
    zarr.open_array(store / START, mode="r+")[()] = 5.0


def test_opening_takes_two_requests_also_after_an_edit(web, example_store):
    def change(nwbfile):
        nwbfile.add_acquisition(series("more"))
        nwbfile.add_unit(id=70, spike_times=[1.0], electrode_group=nwbfile.electrode_groups["shank"])
        nwbfile.units.id.data[0] = 60

    for first_id in 0, 60:
        web.reset()
        with NWBZarrIO(f"{web.url}/{example_store.name}", "r") as io:
            assert io.read().units.id[:].tolist() == load(example_store).units.id[:].tolist()
            assert (io.read().units.id[0], len(web.requests)) == (first_id, 2)
        if not first_id:
            edit(example_store, change)


def test_a_root_that_other_software_has_saved_has_no_copies(web, store):
    assign_with_plain_zarr(store)
    with warnings.catch_warnings(action="ignore"):
        zarr.consolidate_metadata(store)
    assert start_at(f"{web.url}/store.zarr") == 5


def test_a_chunk_that_other_software_has_replaced_is_read_from_a_disk_and_a_bucket(bucket, store):
    assign_with_plain_zarr(store)
    assert start_at(store) == start_at(bucket.put("store.zarr", store), storage_options=bucket.direct_options) == 5


def test_the_next_commit_on_a_disk_renews_its_copy(web, store):
    assign_with_plain_zarr(store)
    with warnings.catch_warnings(action="ignore"), NWBZarrIO(store, "r+") as io:
        io._file.attrs["note"] = "any change"
    assert start_at(f"{web.url}/store.zarr") == 5


def test_a_bucket_takes_one_listing_more(bucket, store):
    url = bucket.put("store.zarr", store)
    bucket.front.reset()
    assert start_at(url, storage_options=bucket.options) == 0
    assert len(bucket.front.requests) == 3
