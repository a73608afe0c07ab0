import os
import subprocess
import sys

import h5py
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from hdmf_zarr import convert
from hdmf_zarr.errors import HdmfZarrError, HdmfZarrWarning, NotFoundError
from hdmf_zarr.places.access import Access
from hdmf_zarr.query import scan
from hdmf_zarr.tables import read_table, scan_table
from tests.query.tables import write_table

UNITS, SPIKES = 40, 20_000


def units(path, spikes=3, **more):
    times = np.random.default_rng(0).random(UNITS * spikes)
    index = np.arange(1, UNITS + 1) * spikes
    return write_table(path, times=times, times_index=index, area=["CA1", "LGd"] * 20, rate=np.arange(UNITS), **more)


@pytest.fixture
def three(tmp_path):
    return [units(tmp_path / "a.nwb"), units(tmp_path / "b.nwb", extra=np.ones(UNITS)), units(tmp_path / "c.nwb", 5)]


QUERIES = [
    lambda frame: frame.filter(pl.col("area") == "CA1", pl.col("rate") > 30).select("times", "rate"),
    lambda frame: frame.filter(pl.col("times").list.len() > 3).select("_file"),
    lambda frame: frame.filter(pl.col("extra") > 0),
    lambda frame: frame.filter(pl.col("extra").is_null()).select(pl.len()),
    lambda frame: frame.filter(pl.col("rate") > pl.col("rate").mean()),
    lambda frame: frame.filter(pl.col("_file").str.ends_with("c.nwb")).head(3),
    lambda frame: frame.filter(pl.col("rate") < 0).select("times"),
    lambda frame: frame.filter(pl.lit(False)),
    lambda frame: frame.head(45).filter(pl.col("rate") < 10),
    lambda frame: frame.head(0),
    lambda frame: frame.slice(38, 4),
    lambda frame: frame.tail(2),
    lambda frame: frame.with_row_index().filter(pl.col("rate") == 3),
    lambda frame: frame.sort("rate", "_file", descending=True).head(4),
]


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
@pytest.mark.parametrize("batch_bytes", [200, scan.BATCH_BYTES])
def test_a_query_gives_what_it_would_on_the_whole_table(three, monkeypatch, batch_bytes, engine):
    whole = pl.DataFrame(read_table(three, "units")).lazy()
    monkeypatch.setattr(scan, "BATCH_BYTES", batch_bytes)
    monkeypatch.setattr(scan, "AHEAD_BYTES", batch_bytes)
    frame = scan_table(three, "units")
    for query in QUERIES:
        assert_frame_equal(query(frame).collect(engine=engine), query(whole).collect())


def test_rows_say_where_they_are_from_and_lacking_columns_are_null(three):
    found = read_table(three[::-1], "units", ["extra"]).to_pylist()
    assert found[39:41] == [
        {"_file": str(three[2]), "_row": 39, "extra": None},
        {"_file": str(three[1]), "_row": 0, "extra": 1},
    ]
    with pytest.raises(NotFoundError, match=r"no table 'units' has a column 'Rate'.*'rate'"):
        read_table(three, "units", ["Rate"])


def test_a_name_is_no_pattern(tmp_path):
    frame = scan_table(write_table(tmp_path / "a.nwb", **{"*": [1]}), "units")
    assert frame.filter(pl.col("id") > 0).collect().columns == ["_file", "_row", "id", "*"]


def test_a_join_does_not_wait_for_the_only_thread_of_polars(three):
    code = f"""
import polars as pl
from hdmf_zarr.tables import scan_table
units = scan_table({str(three[0])!r}, "units")
for engine in "in-memory", "streaming":
    print(len(units.filter(pl.col("rate") > 9).join(units.filter(pl.col("rate") < 20), on="id").collect(engine=engine)))
"""
    environment = os.environ | {"POLARS_MAX_THREADS": "1"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, timeout=60).split() == [b"10"] * 2


@pytest.mark.parametrize("name", ["a.nwb", "a.zarr"])
def test_only_the_columns_and_rows_that_are_needed_are_fetched(tmp_path, web, name):
    convert(units(tmp_path / "a.nwb", SPIKES), tmp_path / "a.zarr", any_hdf5=True)
    frame = scan_table(f"{web.url}/{name}", "units")
    web.reset()
    found = frame.filter(pl.col("area") == "CA1", pl.col("rate").is_in([10, 11, 30])).select("times").collect()
    with h5py.File(tmp_path / "a.nwb") as file:
        assert found["times"].to_list() == file["units/times"][:].reshape(UNITS, -1)[[10, 30]].tolist()
    assert sum(request.sent_bytes for request in web.requests) < UNITS * SPIKES * 8 / 4
    assert not [path for path in web.paths() if "/id/" in path or path.endswith("zarr.json")]


def test_files_are_read_side_by_side(tmp_path, web):
    for number in range(8):
        convert(units(tmp_path / f"{number}.nwb"), tmp_path / f"{number}.zarr", any_hdf5=True)
    web.hold(8 * 2, 8 * 5, 8 * 6)  # opening, the filter's columns with the index, the times
    frame = scan_table([f"{web.url}/{number}.zarr" for number in range(8)], "units")
    assert len(frame.filter(pl.col("area") == "CA1", pl.col("rate") > 30).select("times").collect()) == 8 * 4
    assert (len(web.requests), web.round_trips) == (8 * 6, 3)


def test_a_second_query_takes_its_values_from_the_cache(tmp_path, web):
    units(tmp_path / "a.nwb", SPIKES)
    first = read_table(f"{web.url}/a.nwb", "units", cache=tmp_path / "cache")
    web.reset()
    assert read_table(f"{web.url}/a.nwb", "units", cache=tmp_path / "cache") == first
    assert sum(request.sent_bytes for request in web.requests) < 100


def test_a_head_reads_no_further_files(three):
    frame = scan_table(three, "units")
    three[2].unlink()
    assert len(frame.head(50).collect()) == 50


def test_reading_stays_near_the_one_who_takes_the_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "BATCH_BYTES", 1 << 19)
    monkeypatch.setattr(scan, "AHEAD_BYTES", 1 << 21)
    paths, read, original = [units(tmp_path / f"{n}.nwb", SPIKES) for n in range(3)], [], scan.arrow.column_array
    monkeypatch.setattr(
        scan.arrow, "column_array", lambda *given: read.append(given[1].values.nbytes) or original(*given)
    )
    taken = 0
    for batch in scan.Scan(paths, "units", Access(), columns=None, skip_bad=False).batches(["times"]):
        taken += batch.num_rows * SPIKES * 8
        assert sum(read) - taken <= 1 << 21
    assert taken == 3 * UNITS * SPIKES * 8


def spoil_chunk(path):
    convert(units(path.with_name(".source.nwb"), SPIKES), path, any_hdf5=True)
    max((path / "units/times").glob("c.*")).write_bytes(b"junk")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: None,
        lambda path: path.write_text("not HDF5"),
        lambda path: units(path).write_bytes(path.read_bytes()[:3000]),
        lambda path: write_table(path, name="other", x=[1]),
        lambda path: write_table(path, _row=[1]),
        spoil_chunk,
    ],
)
def test_a_bad_file_raises_with_its_name_or_is_skipped_whole(three, tmp_path, monkeypatch, spoil):
    monkeypatch.setattr(scan, "BATCH_BYTES", 1 << 19)
    spoil(bad := tmp_path / "bad.nwb")
    paths = [three[0], bad, three[2]]
    for read in read_table, lambda *given, **options: scan_table(*given, **options).head(80).collect().to_arrow():
        with pytest.raises((HdmfZarrError, pl.exceptions.ComputeError), match=r"bad\.nwb"):
            read(paths, "units")
        with pytest.warns(HdmfZarrWarning, match=r"bad\.nwb was skipped"):
            assert read(paths, "units", skip_bad=True)["_file"].to_pylist() == sorted(map(str, three[::2] * UNITS))


def test_skipping_every_file_is_an_error(three):
    with pytest.warns(HdmfZarrWarning), pytest.raises(HdmfZarrError, match="no file is left to read 'unit' from"):
        read_table(three, "unit", skip_bad=True)


def test_a_frame_holds_no_local_file_and_notices_a_new_type(three):
    frame = scan_table(three, "units")
    for new in np.ones(UNITS, "i1"), np.full(UNITS, 0.5):
        assert frame.collect()["rate"][0] in (0, 1)
        with h5py.File(three[0], "r+") as file:
            del file["units/rate"]
            file["units/rate"] = new
    with pytest.raises((HdmfZarrError, pl.exceptions.ComputeError), match=r"a\.nwb has changed its type"):
        frame.collect()
