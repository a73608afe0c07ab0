import numpy as np
import pytest
from hdmf.build import BuildError, BuildManager, ReferenceTargetNotBuiltError
from pynwb import get_type_map
from pynwb.base import TimeSeriesReference, TimeSeriesReferenceVectorData
from pynwb.core import VectorData, VectorIndex
from pynwb.epoch import TimeIntervals

from hdmf_zarr import NWBZarrIO
from hdmf_zarr.builders import abridging
from tests.support.files import load, nwbfile_with, save, series, snapshot

ROWS = 500


def long_table(last_target=None, last_text="ünïcödé"):
    targets = [series(f"series{number}") for number in range(3)]
    picks = [*(targets[row % 3] for row in range(ROWS - 1)), last_target or targets[0]]
    cuts = TimeSeriesReferenceVectorData(data=[TimeSeriesReference(row, 1, to) for row, to in enumerate(picks)])
    columns = [
        VectorData(name="start_time", description="", data=np.arange(ROWS, dtype=float)),
        VectorData(name="stop_time", description="", data=np.arange(ROWS, dtype=float)),
        VectorData(name="label", description="", data=[*(f"image {row % 7}" for row in range(ROWS - 1)), last_text]),
        VectorData(name="shown", description="", data=picks),
        cuts,
        VectorIndex(name="timeseries_index", data=np.arange(1, ROWS + 1, dtype="u4"), target=cuts),
    ]
    nwbfile = nwbfile_with(*targets)
    nwbfile.add_time_intervals(TimeIntervals(name="shown", columns=columns))
    return nwbfile


def chunks_of(store):
    return {key: data for key, data in snapshot(store / "intervals").items() if not str(key).endswith("zarr.json")}


def test_the_store_is_what_hdmfs_own_pass_gives_and_the_containers_are_untouched(tmp_path, monkeypatch):
    looks, get_builder, nwbfile = [], BuildManager.get_builder, long_table()
    rows = nwbfile.intervals["shown"].timeseries.data
    monkeypatch.setattr(BuildManager, "get_builder", lambda *both: looks.append(1) or get_builder(*both))
    save(nwbfile, tmp_path / "abridged")
    assert len(looks) < ROWS and nwbfile.intervals["shown"].timeseries.data is rows
    monkeypatch.setattr(abridging, "_MIN_ROWS", 10**9)
    assert chunks_of(save(long_table(), tmp_path / "plain")) == chunks_of(tmp_path / "abridged")
    assert len(looks) > 2 * ROWS


def test_one_bad_row_is_still_refused(tmp_path):
    nwbfile = long_table(last_target=series("elsewhere"))
    with pytest.raises((ReferenceTargetNotBuiltError, BuildError), match="elsewhere"):
        save(nwbfile, tmp_path / "store")
    assert len(nwbfile.intervals["shown"]["shown"].data[:]) == ROWS


def test_rows_that_are_added_after_a_write_are_saved_by_the_next(tmp_path):
    nwbfile = long_table()
    table, target = nwbfile.intervals["shown"], nwbfile.acquisition["series1"]
    with NWBZarrIO(tmp_path / "store", "w", manager=BuildManager(get_type_map())) as io:
        io.write(nwbfile)
        table.add_row(start_time=1.0, stop_time=2.0, label="new", shown=target, timeseries=[(7, 1, target)])
        io.write(nwbfile)
    found = load(tmp_path / "store").intervals["shown"]
    assert (found["label"][-2:].tolist(), found["shown"][ROWS].name) == (["ünïcödé", "new"], "series1")
    assert found.timeseries.data[ROWS][0] == 7
