import numpy as np
import pytest
from hdmf.backends.hdf5 import H5DataIO
from hdmf.common import DynamicTable, ElementIdentifiers, VectorData
from pynwb.file import Subject

from hdmf_zarr import NWBZarrIO, ZarrDataIO
from hdmf_zarr.errors import HdmfZarrWarning, UnsupportedDataError
from tests.edit.editing import edit
from tests.support.files import blank_nwbfile, load, nwbfile_with, save, series


def test_fields_change_without_being_marked_as_modified(example_store):
    def change(nwb):
        nwb.acquisition["speed"].fields["description"] = "changed"
        nwb.acquisition["speed"].fields["conversion"] = 0.5
        nwb.acquisition["lfp"].fields["rate"] = 10.0
        nwb.subject.fields["age"] = "P100D"
        nwb.fields["session_description"] = "also changed"

    nwbfile = edit(example_store, change)
    speed = nwbfile.acquisition["speed"]
    assert (speed.description, speed.conversion, nwbfile.acquisition["lfp"].rate) == ("changed", 0.5, 10.0)
    assert (nwbfile.subject.age, nwbfile.session_description) == ("P100D", "also changed")
    assert len(speed.data) == 200


def test_a_field_that_had_no_value(tmp_path):
    store = save(blank_nwbfile(), tmp_path / "blank.zarr")

    def change(nwb):
        nwb.subject, nwb.lab = Subject(subject_id="one"), "a lab"

    nwbfile = edit(store, change)
    assert (nwbfile.subject.subject_id, nwbfile.lab) == ("one", "a lab")


def test_removing_a_dataset_warns_that_it_takes_a_call_of_remove(example_store):
    with pytest.warns(HdmfZarrWarning, match=r"'age' of 'subject' stays.*io\.remove"):
        edit(example_store, lambda nwb: nwb.subject.fields.pop("age"))


def test_a_text_column_changes_between_two_writes(tmp_path):
    nwbfile = blank_nwbfile()
    nwbfile.add_trial_column("label", "text")
    nwbfile.add_trial(0.0, 1.0, label="a")
    with NWBZarrIO(tmp_path / "twice.zarr", "w") as io:
        io.write(nwbfile)
        nwbfile.add_trial(1.0, 2.0, label="b")
        io.write(nwbfile)
        nwbfile.trials["label"].data[0] = "c"
        io.write(nwbfile)
    assert load(tmp_path / "twice.zarr").trials["label"][:].tolist() == ["c", "b"]


@pytest.mark.parametrize("wrap", [ZarrDataIO, H5DataIO, lambda rows: ZarrDataIO(np.array(rows))])
def test_rows_added_to_wrapped_data_between_two_writes(tmp_path, wrap):
    ids, column = ElementIdentifiers("id", wrap([0])), VectorData("x", "a column", wrap([1.0]))
    table, trace = DynamicTable(name="table", description="a table", id=ids, columns=[column]), series(data=wrap([1.0]))
    nwbfile = nwbfile_with(table, trace)
    with NWBZarrIO(tmp_path / "store", "w") as io:
        io.write(nwbfile)
        table.add_row(x=2.0)
        trace.data.append(3.0)
        io.write(nwbfile)
    found = load(tmp_path / "store").acquisition
    assert (found["table"]["x"][:].tolist(), found["series"].data[:].tolist()) == ([1, 2], [1, 3])


def test_an_assignment_into_a_nested_list_between_two_writes(tmp_path):
    nwbfile = nwbfile_with(series(data=(rows := [[1, 2], [3, 4]])))
    with NWBZarrIO(tmp_path / "store", "w") as io:
        io.write(nwbfile)
        rows[1][0] = 7
        io.write(nwbfile)
    assert load(tmp_path / "store").acquisition["series"].data[:].tolist() == [[1, 2], [7, 4]]


def test_a_refused_write_can_be_mended(example_store):
    with NWBZarrIO(example_store, "r+") as io:
        nwbfile = io.read()
        nwbfile.add_acquisition(series())
        nwbfile.add_acquisition(series("zarr.json"))
        with pytest.raises(UnsupportedDataError):
            io.write(nwbfile)
        nwbfile.acquisition.pop("zarr.json")
        io.write(nwbfile)
    assert set(load(example_store).acquisition) == {"lfp", "speed", "series"}


def test_a_new_member_is_saved_although_the_file_is_read_again(example_store):
    with NWBZarrIO(example_store, "r+") as io:
        io.read().add_acquisition(series("added"))
        io.write(io.read())
    assert "added" in load(example_store).acquisition
