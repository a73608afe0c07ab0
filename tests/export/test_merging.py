"""What was edited comes from hdmf, and all else from the file."""

import numpy as np
import pytest

from hdmf_zarr import ZarrDataIO, verify
from hdmf_zarr.errors import UnsupportedDataError
from tests.export.exporting import differing, export
from tests.support.files import load, open_nwb, series


def test_reading_alone_changes_nothing(source):
    assert differing(export(source, lambda nwb: None), source) == set()


@pytest.mark.parametrize("passes_file", [True, False])
def test_an_added_container_is_the_only_change(source, passes_file):
    target = export(source, lambda nwb: nwb.add_acquisition(series()), passes_file=passes_file)
    assert differing(target, source) == {"/acquisition/series"}


@pytest.mark.parametrize(
    ("change", "path", "read", "expected"),
    [
        (lambda nwb: nwb.subject.fields.update(age="P1D"), "/general/subject/age", lambda nwb: nwb.subject.age, "P1D"),
        (lambda nwb: nwb.subject.fields.pop("age"), "/general/subject/age", lambda nwb: nwb.subject.age, None),
        (
            lambda nwb: nwb.acquisition["speed"].fields.update(comments="new"),
            "/acquisition/speed",
            lambda nwb: nwb.acquisition["speed"].comments,
            "new",
        ),
        (
            lambda nwb: nwb.acquisition["speed"].fields.update(unit="km/h"),
            "/acquisition/speed/data",
            lambda nwb: nwb.acquisition["speed"].unit,
            "km/h",
        ),
        (
            lambda nwb: nwb.acquisition["speed"].fields.update(data=np.ones(200)),
            "/acquisition/speed/data",
            lambda nwb: nwb.acquisition["speed"].data[7],
            1,
        ),
        (
            lambda nwb: nwb.trials.stimulus.transform(lambda data: list("abcd")),
            "/intervals/trials/stimulus",
            lambda nwb: nwb.trials.stimulus[3],
            "d",
        ),
        (
            lambda nwb: nwb.trials.stop_time.transform(lambda data: nwb.trials.start_time.data),
            "/intervals/trials/stop_time",
            lambda nwb: nwb.trials.stop_time[3],
            3,
        ),
    ],
)
def test_an_edit_that_leaves_modified_false(source, change, path, read, expected):
    target = export(source, change)
    assert read(load(target)) == expected
    assert differing(target, source) == {path}


def test_new_storage_settings(source):
    def change(nwb):
        nwb.acquisition["lfp"].set_data_io("data", ZarrDataIO, data_io_kwargs={"chunks": (100, 4)})
        nwb.trials.timeseries.set_data_io(ZarrDataIO, {"chunks": (3,)})

    target = export(source, change)
    assert load(target).acquisition["lfp"].data.chunks == (100, 4)
    assert load(target).trials.timeseries.data.dataset.chunks == (3,)
    assert differing(target, source) == set()


def test_new_object_ids(source):
    with open_nwb(source) as io:
        before = set(io.read().objects)
    assert not before & set(load(export(source, lambda nwb: nwb.generate_new_id())).objects)


def test_a_removed_container_is_gone(source):
    def change(nwb):
        nwb.fields.pop("subject").reset_parent()

    assert differing(export(source, change), source) == {"/general/subject"}


def test_references_follow_a_container_that_moves(source):
    def change(nwb):
        speed = nwb.acquisition.pop("speed")
        speed.reset_parent()
        nwb.create_processing_module("behavior", "moved here").add(speed)

    target = export(source, change)
    nwbfile = load(target)
    assert nwbfile.trials["timeseries"][0][1].timeseries is nwbfile.processing["behavior"]["speed"]
    assert (target / "processing/behavior/speed/extra/zarr.json").exists()
    assert verify(target) == []


@pytest.mark.parametrize("successor", [None, "speed"])
def test_a_reference_to_a_removed_container_is_refused(source, successor):
    def change(nwb):
        nwb.acquisition.pop("speed")
        if successor:
            nwb.add_acquisition(series(successor))

    with pytest.raises(UnsupportedDataError, match="/acquisition/speed"):
        export(source, change)
    assert not source.with_name("out.zarr").exists()
