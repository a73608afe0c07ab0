import pytest
from hdmf.backends.errors import UnsupportedOperation

from hdmf_zarr import NWBZarrIO, verify
from hdmf_zarr.errors import NotFoundError, UnsupportedDataError
from tests.edit.editing import edit
from tests.support.files import load, nwbfile_with, save, series, snapshot


@pytest.mark.parametrize("when", ["unread", "read", "by its container"])
def test_an_object_goes_with_the_commit_and_frees_its_space(example_store, when):
    edit(example_store, lambda nwbfile: nwbfile.add_acquisition(series("raw")))
    with NWBZarrIO(example_store, "r+") as io:
        nwbfile = None if when == "unread" else io.read()
        io.remove(nwbfile.acquisition["raw"] if when == "by its container" else "acquisition/raw/")
        assert "raw" in load(example_store).acquisition and "raw" not in io.read().acquisition
        if nwbfile is not None:
            nwbfile.add_acquisition(series("other"))
            io.write(nwbfile)
    assert "raw" not in load(example_store).acquisition
    assert (verify(example_store), (example_store / "acquisition/raw").exists()) == ([], False)


def test_its_name_can_be_used_again_in_the_same_commit(tmp_path):
    with NWBZarrIO(store := save(nwbfile_with(series("raw")), tmp_path / "store"), "r+") as io:
        nwbfile = io.read()
        io.remove("/acquisition/raw")
        nwbfile.add_acquisition(series("raw", [9.0]))
        io.write(nwbfile)
    assert load(store).acquisition["raw"].data[:].tolist() == [9]


@pytest.mark.parametrize(
    ("path", "why"),
    [
        ("/acquisition/speed", "/intervals/trials/timeseries .*refers to /acquisition/speed"),
        ("/general/extracellular_ephys/electrodes", "/acquisition/lfp/electrodes .*refers to"),
        ("/general/devices", "shank/device .*refers to"),
        ("/acquisition/lfp/data", "'data' is missing"),
        ("/units/id", "'id' is missing"),
        ("/units/spike_times_index", "remove its column instead"),
        ("/", "root"),
        ("/specifications/core", "cached schemas"),
    ],
)
def test_what_the_rest_needs_is_refused_by_name(example_store, path, why):
    before = snapshot(example_store)
    with NWBZarrIO(example_store, "r+") as io, pytest.raises(UnsupportedDataError, match=why):
        io.remove(path)
    assert snapshot(example_store) == before


def test_a_missing_object_and_a_reader_are_refused(example_store):
    with NWBZarrIO(example_store, "r+") as io, pytest.raises(NotFoundError, match="/nothing"):
        io.remove("/nothing")
    with NWBZarrIO(example_store, "r") as io, pytest.raises(UnsupportedOperation):
        io.remove("/units")


def test_a_column_takes_its_index_along_and_the_table_goes_on(example_store):
    with NWBZarrIO(example_store, "r+") as io:
        nwbfile = io.read()
        io.remove("/intervals/trials/timeseries")
        io.remove("/intervals/trials/stimulus")
        nwbfile.add_trial(7.0, 8.0)
        io.remove("/acquisition/speed")
        io.write(nwbfile)
    trials = load(example_store).trials
    assert (trials.colnames, len(trials.to_dataframe()), verify(example_store)) == (("start_time", "stop_time"), 5, [])


def test_plain_datasets_and_links_stay_gone_after_a_write(tmp_path):
    nwbfile = nwbfile_with(raw := series("raw"))
    nwbfile.notes = "private"
    nwbfile.add_stimulus(raw)
    with NWBZarrIO(store := save(nwbfile, tmp_path / "store"), "r+") as io:
        nwbfile = io.read()
        io.remove("/general/notes")
        io.remove("/stimulus/presentation/raw")
        nwbfile.add_acquisition(series("other"))
        io.write(nwbfile)
    found = load(store)
    assert (found.notes, list(found.stimulus), sorted(found.acquisition)) == (None, [], ["other", "raw"])


@pytest.mark.parametrize("is_flushed", [False, True])
@pytest.mark.filterwarnings("ignore:the changes to")
def test_no_row_comes_to_refer_to_what_was_removed(example_store, is_flushed):
    edit(example_store, lambda nwbfile: nwbfile.add_acquisition(series("raw")))
    io = NWBZarrIO(example_store, "r+")
    nwbfile = io.read()
    io.remove(raw := nwbfile.acquisition["raw"])
    if is_flushed:
        io.flush()
    nwbfile.add_trial(0.1, 0.2, stimulus="new", timeseries=[raw])
    with pytest.raises(UnsupportedDataError, match="refers to 'raw', which is not in the file"):
        io.close()
    assert verify(example_store) == []
    assert len(load(example_store).trials.to_dataframe()) == 4


def test_a_row_follows_what_was_removed_and_added_elsewhere(example_store):
    edit(example_store, lambda nwbfile: nwbfile.add_acquisition(series("raw", [1.0, 2.0])))
    with NWBZarrIO(example_store, "r+") as io:
        nwbfile = io.read()
        io.remove(raw := nwbfile.acquisition["raw"])
        nwbfile.add_trial(0.0, 1.0, stimulus="new", timeseries=[raw])
        nwbfile.add_analysis(raw)
        io.write(nwbfile)
    saved = load(example_store)
    assert saved.trials["timeseries"][4][0].timeseries is saved.analysis["raw"]
    assert saved.analysis["raw"].data[:].tolist() == [1, 2]
