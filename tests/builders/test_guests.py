"""Objects of one file in another. Both files use the same names throughout, and only their values tell them apart."""

import gc
import shutil

import numpy as np
import pytest
from hdmf.build import BuildError, BuildManager
from hdmf.common import DynamicTable, VectorData
from numpy.testing import assert_array_equal
from pynwb import get_type_map, validate
from pynwb.ecephys import LFP, ElectricalSeries
from pynwb.spec import NWBAttributeSpec, NWBGroupSpec, NWBNamespaceBuilder

from hdmf_zarr import NWBZarrIO, verify
from hdmf_zarr.errors import StoreChangedError
from tests.support.files import blank_nwbfile, load, nwbfile_with, open_nwb, save, series

pytestmark = pytest.mark.filterwarnings("error::hdmf.backends.warnings.BrokenLinkWarning")

OURS, THEIRS = 0, 100
STEPS = np.arange(6.0)


def recording(mark, *, is_sorted):
    nwb = nwbfile_with(camera := series("camera", STEPS + mark, timestamps=STEPS / 2 + mark))
    device = nwb.create_device(name="probe", description=f"probe {mark}")
    shank = nwb.create_electrode_group(name="shank", description=f"shank {mark}", location="CA1", device=device)
    for row in range(3):
        nwb.add_electrode(group=shank, location=f"site {mark + row}")
    if is_sorted:
        behavior = nwb.create_processing_module("behavior", "tracking")
        behavior.add(series("speed", -STEPS, timestamps=camera))
        behavior.add(series("copy", camera, timestamps=camera))
        notes = DynamicTable(name="notes", description="what was seen")
        notes.add_column("seen_in", "a reference")
        notes.add_row(seen_in=behavior["speed"])
        notes.add_row(seen_in=camera)
        behavior.add(notes)
        nwb.create_processing_module("ecephys", "filtered").add(lfp := LFP())
        rows = nwb.create_electrode_table_region([2, 0], "two sites")
        lfp.add_electrical_series(ElectricalSeries(name="lfp", data=np.ones((6, 2)), electrodes=rows, rate=1.0))
        nwb.add_unit(spike_times=[0.1, 0.2], electrodes=[1], electrode_group=shank)
        nwb.add_unit(spike_times=[0.3], electrodes=[0, 2], electrode_group=shank)
        nwb.add_epoch(mark + 0.5, mark + 2.0, ["dark"], [camera])
    return nwb


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    for suffix in "nwb", "zarr":
        save(recording(OURS, is_sorted=False), folder / f"ours.{suffix}")
        (folder / "far").mkdir(exist_ok=True)
        save(recording(THEIRS, is_sorted=True), folder / f"far/theirs.{suffix}")
    return folder


@pytest.fixture
def folder(originals, tmp_path):
    return shutil.copytree(originals, tmp_path / "files")


def take_results(nwb, other, *, moves):
    taken = [*other.processing.values(), other.units, other.epochs]
    for container in taken if moves else ():
        container.reset_parent()
    nwb.add_processing_module(taken[:2])
    nwb.units, nwb.epochs = taken[2:]


def check_results(nwb):
    behavior = nwb.processing["behavior"]
    assert_array_equal(behavior["speed"].data[:], -STEPS)
    assert_array_equal(behavior["speed"].timestamps[:], STEPS / 2 + THEIRS)
    assert_array_equal(behavior["copy"].timestamps[:], STEPS / 2 + THEIRS)
    assert_array_equal(behavior["copy"].data[:], STEPS + THEIRS)
    assert behavior["notes"]["seen_in"][0] is behavior["speed"]
    assert_array_equal(behavior["notes"]["seen_in"][1].data[:], STEPS + THEIRS)
    assert list(nwb.processing["ecephys"]["LFP"]["lfp"].electrodes[:]["location"]) == ["site 102", "site 100"]
    units = nwb.units.to_dataframe()
    assert [list(times) for times in units["spike_times"]] == [[0.1, 0.2], [0.3]]
    assert [list(rows["location"]) for rows in units["electrodes"]] == [["site 101"], ["site 100", "site 102"]]
    for group in [*units["electrode_group"], *units["electrodes"][1]["group"]]:
        assert (group.description, group.device.description) == ("shank 100", "probe 100")
    assert_array_equal(nwb.epochs["timeseries"][0][0].data, STEPS[1:4] + THEIRS)


def check_ours(nwb):
    assert_array_equal(nwb.acquisition["camera"].data[:], STEPS)
    assert_array_equal(nwb.acquisition["camera"].timestamps[:], STEPS / 2)
    assert list(nwb.electrodes["location"][:]) == ["site 0", "site 1", "site 2"]
    assert nwb.electrodes["group"][0].device.description == "probe 0"


def exported(source, other, target, merge, *, link_data):
    with open_nwb(source) as reader, open_nwb(other) as second, open_nwb(target, "w") as writer:
        nwb = reader.read()
        merge(nwb, second.read())
        writer.export(reader, nwb, write_args={"link_data": link_data})
    return target


def merged(folder, route, merge):
    if route == "export":
        exported(folder / "ours.zarr", folder / "far/theirs.zarr", folder / "out", merge, link_data=True)
    else:
        merge(nwb := blank_nwbfile(), load(folder / "far/theirs.zarr"))
        save(nwb, folder / "out")
    return load(folder / "out")


@pytest.mark.parametrize(
    ("ours", "theirs", "target", "link_data", "moves"),
    [
        ("zarr", "zarr", "zarr", True, False),
        ("zarr", "zarr", "zarr", True, True),
        ("zarr", "zarr", "zarr", False, False),
        ("nwb", "nwb", "zarr", True, True),
        ("zarr", "nwb", "nwb", False, False),
        ("zarr", "zarr", "nwb", False, True),
    ],
)
def test_an_export_merges_files_whose_names_clash(folder, ours, theirs, target, link_data, moves):
    def merge(nwb, other):
        take_results(nwb, other, moves=moves)

    sources = folder / f"ours.{ours}", folder / f"far/theirs.{theirs}"
    target = exported(*sources, folder / f"out.{target}", merge, link_data=link_data)
    if not link_data or theirs == "nwb":
        shutil.rmtree(folder / "far")
    with open_nwb(target) as io:
        check_results(io.read())
        check_ours(io.read())
        assert link_data or validate(io=io) == []


@pytest.mark.parametrize(("link_data", "target"), [(True, "again.nwb"), (False, "again.zarr")])
def test_a_merged_store_is_edited_and_exported_again(folder, link_data, target):
    def merge(nwb, other):
        take_results(nwb, other, moves=True)

    merged = exported(folder / "ours.zarr", folder / "far/theirs.zarr", folder / "out", merge, link_data=link_data)
    with open_nwb(merged) as reader, open_nwb(folder / target, "w") as writer:
        reader.read().add_acquisition(series("later"))
        writer.export(reader, reader.read(), write_args={"link_data": False})
    shutil.rmtree(folder / "far")
    with open_nwb(folder / target) as io:
        check_results(io.read())
        check_ours(io.read())


@pytest.mark.parametrize(
    ("mode", "theirs", "shares_manager", "moves"),
    [("w", "zarr", True, True), ("w", "nwb", False, False), ("r+", "zarr", False, False), ("r+", "nwb", False, True)],
)
def test_a_write_takes_objects_of_another_file(folder, mode, theirs, shares_manager, moves):
    options = {"manager": BuildManager(get_type_map())} if shares_manager else {}
    with (
        open_nwb(folder / f"far/theirs.{theirs}", **options) as other,
        NWBZarrIO(folder / "ours.zarr", mode, **options) as io,
    ):
        nwb = io.read() if mode == "r+" else recording(OURS, is_sorted=False)
        take_results(nwb, other.read(), moves=moves)
        io.write(nwb)
        nwb.add_acquisition(series("later"))
        io.write(nwb)
    if theirs == "nwb":
        shutil.rmtree(folder / "far")
    check_results(got := load(folder / "ours.zarr"))
    check_ours(got)
    assert "later" in got.acquisition and "camera_3" not in got.acquisition
    assert verify(folder / "ours.zarr") == []


@pytest.mark.parametrize(("mode", "moves"), [("w", False), ("r+", True)])
def test_a_write_without_link_data_needs_no_other_store(folder, mode, moves):
    with NWBZarrIO(folder / "ours.zarr", mode) as io:
        nwb, other = io.read() if mode == "r+" else blank_nwbfile(), load(folder / "far/theirs.zarr")
        if moves:
            take_results(nwb, other, moves=True)
        nwb.add_acquisition(series("new", STEPS, timestamps=other.acquisition["camera"]))
        io.write(nwb, link_data=False)
    shutil.rmtree(folder / "far")
    assert_array_equal(load(folder / "ours.zarr").acquisition["new"].timestamps[:], STEPS / 2 + THEIRS)
    if moves:
        check_results(load(folder / "ours.zarr"))


@pytest.mark.parametrize("moves", [False, True])
def test_a_new_file_takes_objects_of_the_store_that_it_replaces(folder, moves):
    path, nwb = folder / "far/theirs.zarr", recording(OURS, is_sorted=False)
    other = load(path)
    take_results(nwb, other, moves=moves)
    other.epochs["timeseries"][0], other.processing["behavior"]["notes"]["seen_in"][0]
    check_results(got := load(save(nwb, path)))
    check_ours(got)


@pytest.mark.parametrize(("theirs", "route"), [("zarr", "export"), ("nwb", "export"), ("zarr", "write")])
def test_references_follow_targets_that_move_too(folder, theirs, route):
    def merge(nwb, other):
        device, shank, electrodes = other.devices["probe"], other.electrode_groups["shank"], other.electrodes
        for container in device, shank, electrodes:
            container.reset_parent()
        nwb.add_device(device)
        nwb.add_electrode_group(shank)
        nwb.electrodes = electrodes
        nwb.add_stimulus(other.acquisition.pop("camera"))
        take_results(nwb, other, moves=True)

    other, target = folder / f"far/theirs.{theirs}", folder / "out"
    if route == "export":
        exported(save(nwbfile_with(series("camera")), folder / "bare"), other, target, merge, link_data=True)
    else:
        with open_nwb(other) as io:
            merge(nwb := nwbfile_with(series("camera")), io.read())
            save(nwb, target)
    check_results(got := load(target))
    assert got.units.electrodes.table is got.electrodes
    assert got.units["electrode_group"][0] is got.electrodes["group"][0] is got.electrode_groups["shank"]
    assert got.electrode_groups["shank"].device is got.devices["probe"]
    assert got.epochs["timeseries"][0][0].timeseries is got.stimulus["camera"]
    assert got.processing["behavior"]["speed"].timestamps is got.stimulus["camera"].timestamps
    with NWBZarrIO(target, "r+") as io:
        io.read().add_unit(spike_times=[0.4], electrodes=[1], electrode_group=io.read().electrode_groups["shank"])
    assert list(load(target).units["spike_times"][2]) == [0.4]


@pytest.mark.parametrize("link_data", [True, False])
def test_a_series_of_another_file_takes_the_name_of_one_that_is_removed(folder, link_data):
    def merge(nwb, other):
        nwb.processing["behavior"].data_interfaces.pop("notes")
        nwb.fields.pop("epochs"), nwb.intervals.pop("epochs")
        nwb.acquisition.pop("camera")
        nwb.add_acquisition(other.acquisition["camera"])

    got = load(exported(folder / "far/theirs.zarr", folder / "ours.zarr", folder / "out", merge, link_data=link_data))
    assert_array_equal(got.acquisition["camera"].timestamps[:], STEPS / 2)
    assert_array_equal(got.processing["behavior"]["speed"].timestamps[:], STEPS / 2 + THEIRS)
    assert_array_equal(got.processing["behavior"]["copy"].data[:], STEPS + THEIRS)


@pytest.mark.parametrize("route", ["export", "write"])
def test_edits_to_an_object_that_is_still_in_its_file_are_kept(folder, route):
    def merge(nwb, other):
        other.processing["behavior"].add(series("added", STEPS, timestamps=other.processing["behavior"]["speed"]))
        take_results(nwb, other, moves=False)

    check_results(got := merged(folder, route, merge))
    assert_array_equal(got.processing["behavior"]["added"].timestamps[:], STEPS / 2 + THEIRS)


@pytest.mark.parametrize("is_changed", [False, True])
def test_an_object_that_both_files_have_is_shared_if_it_still_agrees(folder, is_changed):
    with open_nwb(folder / "ours.zarr") as reader, NWBZarrIO(folder / "sorted", "w") as writer:
        reader.read().add_unit(spike_times=[0.1], electrodes=[1])
        if is_changed:
            reader.read().electrodes["location"].transform(lambda _: ["a", "b", "c"])
        writer.export(reader)

    def merge(nwb, other):
        other.units.reset_parent()
        nwb.units = other.units

    got = load(exported(folder / "ours.zarr", folder / "sorted", folder / "out", merge, link_data=False))
    check_ours(got)
    assert (got.units.electrodes.table is got.electrodes) is not is_changed
    assert list(got.units["electrodes"][0]["location"]) == ["b" if is_changed else "site 1"]


@pytest.mark.parametrize(
    ("link_data", "moves", "is_replaced"), [(True, True, True), (False, False, True), (False, False, False)]
)
def test_results_that_refer_back_to_the_exported_file(folder, link_data, moves, is_replaced):
    results, camera = blank_nwbfile(), load(folder / "ours.zarr").acquisition["camera"]
    results.create_processing_module("behavior", "tracking").add(series("speed", STEPS, timestamps=camera))
    results.add_epoch(0.5, 2.0, [], [camera])

    def merge(nwb, other):
        for container in (other.epochs, other.processing["behavior"]) if moves else ():
            container.reset_parent()
        nwb.add_processing_module(other.processing["behavior"])
        nwb.epochs = other.epochs
        nwb.add_stimulus(nwb.acquisition.pop("camera"))
        if is_replaced:
            nwb.add_acquisition(series("camera", -STEPS, timestamps=-STEPS[::-1]))

    other = save(results, folder / "far/results")
    got = load(exported(folder / "ours.zarr", other, folder / "out", merge, link_data=link_data))
    assert_array_equal(got.processing["behavior"]["speed"].timestamps[:], STEPS / 2)
    assert_array_equal(got.epochs["timeseries"][0][0].data, STEPS[1:4])


def test_a_moved_object_outlives_the_io_that_read_it(folder):
    camera = load(folder / "far/theirs.zarr").acquisition.pop("camera")
    gc.collect()
    got = load(save(nwbfile_with(camera), folder / "out"))
    assert_array_equal(got.acquisition["camera"].timestamps[:], STEPS / 2 + THEIRS)


def test_a_series_that_also_belongs_to_an_unwritten_file(tmp_path):
    first = nwbfile_with(series("camera", STEPS))
    got = load(save(nwbfile_with(first.acquisition["camera"]), tmp_path / "out"))
    assert_array_equal(got.acquisition["camera"].data[:], STEPS)


@pytest.mark.parametrize("route", ["export", "write"])
def test_edits_that_leave_modified_false_are_kept_and_all_else_is_linked(folder, route):
    def merge(nwb, other):
        other.processing["behavior"]["speed"].fields["comments"] = "new"
        other.epochs.stop_time.transform(lambda times: times[:] + 1)
        take_results(nwb, other, moves=False)

    check_results(got := merged(folder, route, merge))
    assert (got.processing["behavior"]["speed"].comments, got.epochs["stop_time"][0]) == ("new", THEIRS + 3)
    assert got.units.container_source == got.processing["ecephys"].container_source == str(folder / "far/theirs.zarr")


@pytest.mark.parametrize(("theirs", "route"), [("zarr", "export"), ("nwb", "export"), ("zarr", "write")])
def test_new_objects_refer_to_those_of_another_file(folder, theirs, route):
    def merge(nwb, other):
        rows = other.create_electrode_table_region([2, 0], "two sites")
        nwb.add_acquisition(ElectricalSeries(name="new", data=np.ones((6, 2)), electrodes=rows, rate=1.0))
        column = VectorData(name="group", description="lazy references", data=other.units["electrode_group"].data)
        nwb.add_acquisition(DynamicTable(name="table", description="a table", columns=[column]))
        nwb.add_epoch(THEIRS + 0.5, THEIRS + 2.0, [], [other.acquisition["camera"]])

    if route == "export":
        exported(folder / "ours.zarr", folder / f"far/theirs.{theirs}", folder / "out", merge, link_data=False)
    else:
        merge(nwb := recording(OURS, is_sorted=False), load(folder / "far/theirs.zarr"))
        save(nwb, folder / "out", link_data=False)
    shutil.rmtree(folder / "far")
    check_ours(got := load(folder / "out"))
    assert list(got.acquisition["new"].electrodes[:]["location"]) == ["site 102", "site 100"]
    assert got.acquisition["table"]["group"][0].description == "shank 100"
    assert_array_equal(got.epochs["timeseries"][0][0].data, STEPS[1:4] + THEIRS)


def test_a_second_write_does_not_take_the_new_store_for_the_replaced_one(folder):
    nwb, other = recording(OURS, is_sorted=False), load(path := folder / "far/theirs.zarr")
    take_results(nwb, other, moves=False)
    with NWBZarrIO(path, "w") as io:
        io.write(nwb)
        nwb.add_acquisition(series("later"))
        io.write(nwb)
        nwb.add_acquisition(series("too late", STEPS, timestamps=other.acquisition["camera"]))
        with pytest.raises(StoreChangedError, match="/acquisition/camera/timestamps"):
            io.write(nwb)
    check_results(got := load(path))
    assert "later" in got.acquisition


@pytest.mark.parametrize(
    ("remove", "name"),
    [
        (lambda nwb: nwb.acquisition.pop("camera"), "camera"),
        (lambda nwb: nwb.devices.pop("probe"), "probe"),
        (lambda nwb: (nwb.devices.pop("probe"), nwb.create_device(name="probe")), "probe"),
        (lambda nwb: nwb.fields.pop("electrodes"), "electrodes"),
    ],
)
def test_an_export_without_an_object_that_others_need_is_refused(folder, remove, name):
    with pytest.raises((ValueError, BuildError), match=name):
        exported(
            folder / "far/theirs.zarr", folder / "ours.zarr", folder / "out", lambda nwb, _: remove(nwb), link_data=True
        )
    assert not (folder / "out").exists()


@pytest.mark.parametrize(("route", "moves"), [("out", False), ("out.nwb", True), ("write", True)])
def test_a_type_that_only_the_other_file_has_cached(folder, route, moves):
    schema, spout = (
        NWBNamespaceBuilder("a lab's types", "ndx-lab", version="0.1.0"),
        NWBAttributeSpec("spout", "which", "text"),
    )
    schema.include_namespace("core")
    schema.add_spec(
        "lab.yaml",
        NWBGroupSpec("licks", neurodata_type_def="Licks", neurodata_type_inc="TimeSeries", attributes=[spout]),
    )
    schema.export("lab.namespace.yaml", outdir=str(folder))
    with NWBZarrIO(folder / "licks", "w", extensions=str(folder / "lab.namespace.yaml")) as io:
        kind = io.manager.type_map.get_dt_container_cls("Licks", "ndx-lab")
        io.write(nwbfile_with(kind(name="licks", data=STEPS, unit="V", rate=1.0, spout="left")))

    def merge(nwb, other):
        nwb.add_acquisition(other.acquisition.pop("licks") if moves else other.acquisition["licks"])

    if route == "write":
        merge(nwb := blank_nwbfile(), other := load(folder / "licks"))
        save(nwb, folder / route)
        del other
    else:
        exported(folder / "ours.zarr", folder / "licks", folder / route, merge, link_data=route == "out")
    with open_nwb(folder / route) as io:
        assert (io.read().acquisition["licks"].data_type, io.read().acquisition["licks"].spout) == ("Licks", "left")


@pytest.mark.parametrize(("theirs", "shares_manager"), [("zarr", True), ("nwb", False)])
def test_a_shallow_copy_is_written(folder, theirs, shares_manager):
    with (
        open_nwb(folder / f"far/theirs.{theirs}") as reader,
        NWBZarrIO(folder / "out", "w", manager=reader.manager if shares_manager else None) as io,
    ):
        io.write(reader.read().copy())
    check_results(got := load(folder / "out"))
    assert list(got.electrode_groups) == ["shank"]
    assert verify(folder / "out") == []


def test_objects_of_a_closed_hdf5_file(folder):
    with open_nwb(folder / "far/theirs.nwb") as io:
        other = io.read()
    take_results(nwb := blank_nwbfile(), other, moves=False)
    check_results(load(save(nwb, folder / "out")))
    take_results(nwb := blank_nwbfile(), other, moves=True)
    with pytest.raises(ValueError, match=r"theirs\.nwb, which was closed"):
        save(nwb, folder / "refused")


def test_a_closed_hdf5_file_loses_no_edit_that_is_not_marked(folder):
    with open_nwb(folder / "far/theirs.nwb") as io:
        other = io.read()
    other.devices["probe"].fields["description"] = "edited"
    (nwb := blank_nwbfile()).add_device(other.devices["probe"])
    assert load(save(nwb, folder / "out")).devices["probe"].description == "edited"


@pytest.mark.parametrize("field", ["comments", "data"])
def test_an_edit_that_needs_the_data_of_a_closed_hdf5_file_is_refused(folder, field):
    with open_nwb(folder / "far/theirs.nwb") as io:
        other = io.read()
    behavior = other.processing["behavior"]
    behavior["speed"].fields[field] = "edited" if field == "comments" else other.acquisition["camera"].data
    (nwb := blank_nwbfile()).add_processing_module(behavior)
    with pytest.raises(ValueError, match=r"theirs\.nwb, which was closed"):
        save(nwb, folder / "refused")
