"""The format is hdmf-zarr 0.14's, both ways, and other Zarr readers read our numbers.

``HDMF_ZARR_PEER_PYTHON`` names a Python that has the real 0.14. What HDF5 holds is the judge.
"""

import json
import os
import shutil
import subprocess
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import zarr
from pynwb import NWBHDF5IO, TimeSeries

from hdmf_zarr import NWBZarrIO, ZarrDataIO, convert, verify
from hdmf_zarr.errors import CompatibilityWarning
from tests.formats.zarr2.stores import from_hdf5
from tests.support import peer_cases, peer_program, program_for_0_14
from tests.support.files import open_nwb, save
from tests.support.oracle import assert_same_contents, contents, values_of
from tests.support.peer import peer_python, read, result_of, run_peer, unpack, without_ids
from tests.support.shared_data import DATA, data_files

pytestmark = pytest.mark.filterwarnings("ignore")

# 0.14 takes a non-finite attribute, which strict JSON has to spell as text, for text.
PORTABLE = " ".join(name for name in peer_cases.CASES if name != "extension")
# 0.14 fails on a compound with both text and a reference that it is given as an array.
THEIRS = " ".join(name for name in peer_cases.CASES if name != "mixed_records")
ROUTES = ["written", "sharded", "converted", "recompressed", "exported", "edited", "appended", "links", "upgraded"]
REAL_FILES = sorted(DATA.glob("real/*.nwb"))


def assert_peer_agrees(found, expected):
    # An unknown resolution has no plain attribute, so 0.14 gives the schema's -1, which also means unknown.
    unknown = {key for key, value in expected.items() if key.endswith("@resolution") and value == "nan"}
    ignored = unknown | {key for key in found if key.endswith(("@_HDMF_ZARR", "@_ARRAY_DIMENSIONS"))}
    assert_same_contents(*({k: v for k, v in side.items() if k not in ignored} for side in (found, expected)))


def append_to(path):
    with NWBZarrIO(path, "r+") as io:
        nwbfile = io.read()
        late = TimeSeries(name="late " * 40, data=[1.0, 2.0], unit="V", rate=1.0)
        nwbfile.add_acquisition(late)
        nwbfile.add_epoch(0.0, 1.0, ["new"], [late])
        nwbfile.add_trial(5.0, 6.0, outcome="new", code=b"new")
        group = nwbfile.electrode_groups["left"]
        nwbfile.add_unit(spike_times=np.arange(70_000.0), electrodes=[1], electrode_group=group)
        io.write(nwbfile)


def assert_has_appended_rows(found):
    late = "/acquisition/" + "late " * 40
    assert found["/intervals/epochs/timeseries"][-1] == [0, 1, ("reference", late)]
    assert found["/intervals/trials/outcome"] == ["", "é", "éé", "new"]
    dtype, _, data = found["/units/spike_times_index"]
    assert np.frombuffer(data, dtype).tolist() == [200, 200, 250, 70_250]
    assert found["/units/electrode_group"][-1] == ("reference", "/general/extracellular_ephys/left")


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    """A folder with ``twin.nwb``, and a store of the same content by each of ``ROUTES``."""
    folder = tmp_path_factory.mktemp("ours")
    twin = folder / "twin.nwb"
    peer_program.write(PORTABLE, str(twin))
    save(peer_cases.build(PORTABLE, ZarrDataIO), folder / "written")
    save(peer_cases.build("numbers", partial(ZarrDataIO, shards="auto")), folder / "sharded")
    convert(twin, folder / "converted")
    convert(twin, folder / "recompressed", compression="lz4", chunk_bytes=4096, shard_bytes=16384)
    peer_program.export(str(twin), str(folder / "exported"))
    with NWBHDF5IO(twin, "r") as source, NWBZarrIO(folder / "edited", "w") as io:
        (nwbfile := source.read()).lab = "edited"
        io.export(source, nwbfile)
    append_to(shutil.copytree(folder / "converted", folder / "appended"))
    peer_program.write_links(str(folder / "sharded"), str(folder / "links"))
    convert(from_hdf5(twin, folder / "v2"), folder / "upgraded")
    return folder


@pytest.fixture(scope="module")
def read_by_peer(request):
    python, ours = peer_python("HDMF_ZARR_PEER_PYTHON"), request.getfixturevalue("ours")
    shutil.copytree(ours / "converted", ours / "theirs appended")
    jobs = {route: ("read", ours / route) for route in ROUTES}
    with pytest.warns(CompatibilityWarning, match="not finite"):
        save(peer_cases.build("extension", ZarrDataIO), ours / "not finite")
    jobs |= {"not finite": ("read_values", ours / "not finite"), "append": ("add_series", ours / "theirs appended")}
    return run_peer(python, jobs)


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("theirs")
    jobs = {
        "twin": ("write", THEIRS, folder / "twin.nwb"),
        "written": ("write", THEIRS, folder / "written"),
        "exported": ("export", folder / "twin.nwb", folder / "exported"),
        "twin links": ("write_links", folder / "twin.nwb", folder / "links.nwb"),
        "links": ("write_links", folder / "written", folder / "links"),
    }
    for outcome in run_peer(peer_python("HDMF_ZARR_PEER_PYTHON"), jobs).values():
        result_of(outcome)
    return folder


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return unpack("hdmf_zarr_0.14", tmp_path_factory.mktemp("samples"))


@pytest.mark.parametrize("name", ["rich", "rich_export", "records", "scalars", "raw", "links"])
def test_a_sample_of_0_14_equals_its_twin(samples, name, tmp_path):
    store, twin = samples / f"{name}.nwb.zarr", samples / f"{name.removesuffix('_export')}.nwb"
    expected = read(twin)
    with open_nwb(store) as io:
        assert_same_contents(io, expected)
        assert io.read().object_id == expected["@object_id"]
    convert(store, tmp_path / "copy.zarr")
    assert_same_contents(read(tmp_path / "copy.zarr"), expected)


@pytest.mark.parametrize("route", ROUTES)
def test_0_14_reads_what_we_store(ours, read_by_peer, route):
    found = result_of(read_by_peer[route])
    assert_peer_agrees(found, read(ours / route))
    if route == "appended":
        assert_has_appended_rows(found)
    elif route not in ("sharded", "links"):
        edits = {"/general/lab": "edited"} if route == "edited" else {}
        assert_peer_agrees(without_ids(found), without_ids(read(ours / "twin.nwb")) | edits)


def test_0_14_sees_attributes_that_are_not_finite_as_text(ours, read_by_peer):
    expected, extras = read(ours / "not finite"), "/general/extras"
    assert expected[f"{extras}@limits"] == [-np.inf, 1.5]
    as_text = {f"{extras}@limits": ["-Infinity", 1.5], f"{extras}@unknown": "NaN"}
    assert_peer_agrees(result_of(read_by_peer["not finite"]), expected | as_text)


def test_0_14_appends_to_our_store(ours, read_by_peer):
    result_of(read_by_peer["append"])
    found, before = read(ours / "theirs appended"), read(ours / "twin.nwb")
    assert found["/acquisition/added by the peer/data"][2] == np.arange(4, dtype="i2").tobytes()
    assert_same_contents({key: found[key] for key in before}, before)
    assert verify(ours / "theirs appended") == []


@pytest.mark.parametrize(("name", "twin"), [("written", "twin.nwb"), ("exported", "twin.nwb"), ("links", "links.nwb")])
def test_we_read_what_0_14_stores(theirs, name, twin):
    with open_nwb(theirs / name) as io:
        assert_same_contents(without_ids(contents(io.read_builder())), without_ids(read(theirs / twin)))
        nwbfile = io.read()
    if name != "links":
        (reference,) = nwbfile.epochs["timeseries"][38]
        assert reference.timeseries is nwbfile.acquisition["first"] and reference.data[:2].tolist() == [380, 381]
    assert verify(theirs / name) == []


def test_we_append_to_its_store_and_it_reads_that(theirs, tmp_path):
    append_to(store := shutil.copytree(theirs / "written", tmp_path / "store"))
    assert_has_appended_rows(read(store))
    assert verify(store) == []
    found = result_of(run_peer(peer_python("HDMF_ZARR_PEER_PYTHON"), {0: ("read", store)})[0])
    assert_peer_agrees(found, read(store))


@pytest.fixture(scope="module")
def real_by_peer(tmp_path_factory):
    python, folder = peer_python("HDMF_ZARR_PEER_PYTHON"), tmp_path_factory.mktemp("real")
    for path in REAL_FILES:
        convert(path, folder / f"{path.name}.zarr")
    return run_peer(python, {path: ("read_values", folder / f"{path.name}.zarr") for path in REAL_FILES})


@pytest.mark.parametrize("path", data_files("real/*.nwb"))
def test_0_14_reads_a_real_file_that_we_converted(real_by_peer, path):
    assert_peer_agrees(result_of(real_by_peer[path]), read(path))


@pytest.mark.parametrize("route", [route for route in ROUTES if route != "links"])
@pytest.mark.parametrize("reader", ["zarr", "tensorstore"])
def test_other_readers_read_every_array_of_numbers(ours, route, reader):
    tensorstore = pytest.importorskip("tensorstore") if reader == "tensorstore" else None
    expected, checked = read(ours / route), 0
    for document in (ours / route).rglob("zarr.json"):
        metadata, folder = json.loads(document.read_text(), parse_constant=pytest.fail), document.parent
        if not isinstance(metadata.get("data_type"), str) or metadata["data_type"] == "string":
            continue
        if tensorstore:
            values = tensorstore.open({"driver": "zarr3", "kvstore": folder.as_uri() + "/"}).result().read().result()
        else:
            values = zarr.open_array(folder, mode="r")[...]
        assert (
            values_of(SimpleNamespace(data=np.asarray(values)))
            == expected[f"/{folder.relative_to(ours / route).as_posix()}"]
        )
        checked += 1
    assert checked > 20


def test_a_program_sees_what_it_sees_with_0_14(tmp_path, monkeypatch):
    command = [peer_python("HDMF_ZARR_PEER_PYTHON"), "-P", program_for_0_14.__file__]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    for name in ("theirs", "ours"):
        (tmp_path / name).mkdir()
    expected = subprocess.run(command, cwd=tmp_path / "theirs", env=environment, capture_output=True, check=True).stdout
    monkeypatch.chdir(tmp_path / "ours")
    assert program_for_0_14.observations() == json.loads(expected)
