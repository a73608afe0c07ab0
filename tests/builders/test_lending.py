"""A series that shares the data or the timestamps of another keeps them, whatever becomes of the other."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hdmf_zarr import NWBZarrIO, convert, verify
from hdmf_zarr.builders.edits import take_out
from tests.support.files import load, nwbfile_with, open_nwb, save, series, snapshot

pytestmark = pytest.mark.filterwarnings("error::hdmf.backends.warnings.BrokenLinkWarning")

SAMPLES, TIMES = np.arange(6, dtype="i2"), np.arange(6) / 7


def sharing():
    raw = series("raw", SAMPLES, timestamps=TIMES, unit="mV", conversion=0.5)
    nwb = nwbfile_with(raw, series("a", raw, timestamps=raw, unit="mV"))
    nwb.create_processing_module("results", "derived").add(series("b", raw, timestamps=raw, unit="mV"))
    return nwb


def check_borrowers(nwb):
    first, second = nwb.acquisition["a"], nwb.processing["results"]["b"]
    for borrower in first, second:
        assert_array_equal(borrower.data[:], SAMPLES, strict=True)
        assert_array_equal(borrower.timestamps[:], TIMES, strict=True)
        assert (borrower.unit, borrower.conversion) == ("mV", 0.5)
    assert first.data is second.data and first.timestamps is second.timestamps


def remove(nwb):
    nwb.acquisition.pop("raw")


def exchange(nwb):
    nwb.acquisition.pop("raw")
    nwb.add_acquisition(series("raw", -SAMPLES, timestamps=TIMES + 9))


def move(nwb):
    nwb.add_stimulus(nwb.acquisition.pop("raw"))


@pytest.mark.parametrize(
    ("source", "target", "edit"),
    [
        ("a.zarr", "b.zarr", remove),
        ("a.zarr", "b.zarr", move),
        ("a.nwb", "b.zarr", exchange),
        ("a.zarr", "b.nwb", exchange),
    ],
)
def test_an_export_without_the_lender(tmp_path, source, target, edit):
    with open_nwb(save(sharing(), tmp_path / source)) as reader, open_nwb(tmp_path / target, "w") as writer:
        edit(nwb := reader.read())
        writer.export(reader, nwb, write_args={"link_data": target == "b.zarr"})
    (tmp_path / source).rename(tmp_path / "gone")
    with open_nwb(tmp_path / target) as io:
        check_borrowers(io.read())
        assert ("raw" in io.read().acquisition) is (edit is exchange)


@pytest.mark.parametrize("edit", [remove, exchange])
def test_saving_over_the_store_without_the_lender(tmp_path, edit):
    edit(nwb := load(path := save(sharing(), tmp_path / "a")))
    check_borrowers(load(save(nwb, path)))


def test_a_lender_that_was_never_added(tmp_path):
    remove(nwb := sharing())
    with NWBZarrIO(tmp_path / "a", "w") as io:
        io.write(nwb)
        nwb.add_acquisition(series("later"))
        io.write(nwb)
    check_borrowers(load(tmp_path / "a"))


def test_a_lender_that_is_exchanged_in_place(tmp_path):
    with NWBZarrIO(path := save(sharing(), tmp_path / "a"), "r+") as io:
        exchange(io.read())
        io.write(io.read())
        io.write(io.read())
    check_borrowers(got := load(path))
    assert_array_equal(got.acquisition["raw"].timestamps[:], TIMES + 9)
    assert verify(path) == []


def test_borrowers_follow_new_timestamps_of_their_lender(tmp_path):
    with NWBZarrIO(path := save(sharing(), tmp_path / "a"), "r+") as io:
        io.read().acquisition["raw"].fields["timestamps"] = TIMES + 1
        io.write(io.read())
    assert_array_equal(load(path).acquisition["a"].timestamps[:], TIMES + 1)


def test_a_lender_that_goes_with_its_module(tmp_path):
    nwb = nwbfile_with()
    nwb.create_processing_module("first", "to go").add(raw := series("raw", SAMPLES, timestamps=TIMES))
    nwb.add_acquisition(series("a", raw, timestamps=raw))
    nwb.add_acquisition(raw)
    with NWBZarrIO(save(nwb, tmp_path / "a"), "r") as reader, NWBZarrIO(tmp_path / "b", "w") as writer:
        reader.read().processing.pop("first")
        writer.export(reader)
    got = load(tmp_path / "b")
    assert not got.processing and got.acquisition["a"].data is got.acquisition["raw"].data
    assert_array_equal(got.acquisition["a"].timestamps[:], TIMES)


def test_a_lender_that_is_taken_out_of_the_builders(tmp_path):
    with NWBZarrIO(save(sharing(), tmp_path / "a"), "r") as reader, NWBZarrIO(tmp_path / "b", "w") as writer:
        take_out(reader.read_builder()["acquisition"], "raw")
        writer.export(reader)
    check_borrowers(load(tmp_path / "b"))


def test_a_link_that_the_schema_does_not_know_keeps_its_data(tmp_path):
    with h5py.File(source := save(nwbfile_with(series("raw", SAMPLES), series("a")), tmp_path / "a.nwb"), "r+") as file:
        file["acquisition/a/before"] = h5py.SoftLink("/acquisition/raw/data")
    with open_nwb(source) as reader, NWBZarrIO(tmp_path / "b", "w") as writer:
        remove(reader.read())
        writer.export(reader)
    with NWBZarrIO(tmp_path / "b", "r") as io:
        assert_array_equal(io._file["acquisition/a/before"][:], SAMPLES)


@pytest.mark.parametrize("node", ["acquisition/raw", "acquisition/raw/data"])
def test_deleting_a_lender_by_hand_is_refused(tmp_path, node):
    raw = series("raw", SAMPLES)
    before = snapshot(path := save(nwbfile_with(raw, series("a", raw)), tmp_path / "a"))
    with pytest.raises(ValueError, match="/acquisition/a/data"), NWBZarrIO(path, "r+") as io:
        del io._file[node]
    assert snapshot(path) == before


def test_a_conversion_gives_a_linked_series_the_timestamps_of_its_own_file(tmp_path):
    save(sharing(), tmp_path / "other.nwb")
    with h5py.File(save(nwbfile_with(series("raw", timestamps=[7.0, 8.0, 9.0])), tmp_path / "a.nwb"), "r+") as file:
        file["acquisition/a"] = h5py.ExternalLink("other.nwb", "/acquisition/a")
    convert(tmp_path / "a.nwb", tmp_path / "b")
    got = load(tmp_path / "b")
    assert_array_equal(got.acquisition["a"].timestamps[:], TIMES)
    assert_array_equal(got.acquisition["a"].data[:], SAMPLES)
    assert list(got.acquisition["raw"].timestamps[:]) == [7, 8, 9]
