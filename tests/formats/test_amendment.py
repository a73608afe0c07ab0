import json
import os
import pickle
import shutil
import tarfile
import warnings
from pathlib import Path

import h5py
import numpy as np
import pytest
import zarr
from pynwb import NWBHDF5IO, TimeSeries

from hdmf_zarr import NWBZarrIO, convert, index_hdf5, open_nwb, verify
from hdmf_zarr.cli import main
from hdmf_zarr.errors import (
    DestinationError,
    ForbiddenLocationError,
    HdmfZarrError,
    HdmfZarrWarning,
    InvalidStoreError,
    SourceError,
)
from hdmf_zarr.formats.amendment import VERSION
from tests.formats.zarr2.stores import from_hdf5
from tests.support.files import load, nwbfile_with, save, series, snapshot

MAKERS = {
    "base.nwb": shutil.copyfile,
    "base.zarr": convert,
    "base.zarr.zip": convert,
    "base.index": index_hdf5,
    "old.zarr": from_hdf5,
}


@pytest.fixture
def hdf5(example_file, tmp_path):
    (tmp_path / "lab").mkdir()
    return Path(shutil.copyfile(example_file, tmp_path / "lab/base.nwb"))


def curate(io):
    nwbfile = io.read()
    nwbfile.units.add_column("quality", "curated", data=list("abcde"))
    nwbfile.add_acquisition(added := series("added"))
    nwbfile.add_trial(0.1, 0.2, stimulus="new", timeseries=[nwbfile.acquisition["speed"], added])
    nwbfile.acquisition["lfp"].data[5, 1] = 1234
    nwbfile.notes = "checked"
    io.write(nwbfile)


def facts(nwbfile):
    return (
        nwbfile.units.quality[:].tolist(),
        nwbfile.units["spike_times"][4].tolist(),
        nwbfile.trials.stimulus[:].tolist(),
        [[each.timeseries.name for each in row] for row in nwbfile.trials["timeseries"][:]],
        nwbfile.acquisition["lfp"].data[:].tolist(),
        nwbfile.acquisition["added"].data[:].tolist(),
        nwbfile.electrodes["group"][0].name,
        nwbfile.notes,
    )


@pytest.fixture(scope="module")
def curated_facts(example_file, tmp_path_factory):
    convert(example_file, store := tmp_path_factory.mktemp("curated") / "store.zarr")
    with NWBZarrIO(store, "r+") as io:
        curate(io)
    return facts(load(store))


def amend(base, path, change=curate, **options):
    with open_nwb(base, amend=path, **options) as io:
        change(io)
    return path


@pytest.mark.parametrize("name", MAKERS)
def test_it_reads_as_the_store_would_and_leaves_its_base(example_file, tmp_path, name, curated_facts):
    (folder := tmp_path / "bases").mkdir()
    MAKERS[name](example_file, folder / name)
    before = snapshot(folder)
    curated = amend(folder / name, tmp_path / "curated")
    with open_nwb(curated) as io:
        assert facts(io.read()) == curated_facts
    assert (snapshot(folder), verify(curated)) == (before, [])
    assert not (curated / "units/spike_times").exists()


def test_it_converts_exports_and_pickles(hdf5, tmp_path, curated_facts):
    curated = amend(hdf5, tmp_path / "curated")
    for name in "whole.zarr", "whole.nwb":
        convert(curated, tmp_path / name)
        assert verify(tmp_path / name, against=curated) == []
    with open_nwb(curated) as source, NWBZarrIO(tmp_path / "exported.zarr", "w") as io:
        data = pickle.loads(pickle.dumps(source.read().acquisition["lfp"].data))
        assert data[:].tolist() == zarr.open_array(data.store, path=data.path)[:].tolist() == curated_facts[4]
        io.export(source)
    hdf5.unlink()
    with NWBHDF5IO(tmp_path / "whole.nwb") as io:
        assert facts(io.read()) == facts(load(tmp_path / "whole.zarr")) == curated_facts
    assert facts(load(tmp_path / "exported.zarr")) == curated_facts


def test_it_goes_on_is_amended_in_turn_and_moves_with_its_base(hdf5, tmp_path, capsys):
    first = amend(hdf5, hdf5.parent / "first")
    amend(hdf5, first, lambda io: io.remove("/general/subject"))
    amend(first, hdf5.parent / "second", lambda io: io.read().trials.stimulus.data.__setitem__(0, "again"))
    moved = shutil.copytree(hdf5.parent, tmp_path / "elsewhere", copy_function=shutil.copyfile)
    shutil.rmtree(hdf5.parent)
    with open_nwb(moved / "second") as io:
        nwbfile = io.read()
        assert (nwbfile.subject, nwbfile.trials.stimulus[::4].tolist()) == (None, ["again", "new"])
    assert main(["info", str(moved / "first"), "--depth", "0"]) == 0
    lines = {line.strip() for line in capsys.readouterr().out.splitlines()}
    assert {"added /units/quality", "removed /general/subject", "changed /intervals/trials/id"} <= lines


def test_values_that_were_cut_off_or_cleared_do_not_come_back(tmp_path):
    values = np.arange(1, 100_001)
    base = save(nwbfile_with(series("raw", values)), tmp_path / "base")

    def change(io):
        data = io.read().acquisition["raw"].data
        data.resize(70_000)
        data.resize(100_000)
        zarr.open_array(data.store, path=data.path)[: data.chunks[0]] = 0
        values[70_000:] = values[: data.chunks[0]] = 0
        data.append([0.5])

    found = load(amend(base, tmp_path / "curated", change)).acquisition["raw"].data
    assert found[:].tolist() == [*values.tolist(), 0.5]


def test_long_text_in_the_bases_rows_is_not_cut(hdf5, tmp_path):
    rows = np.array([(1, "long " * 500)], [("number", "i4"), ("text", h5py.string_dtype())])
    with h5py.File(hdf5, "r+") as file:
        file["analysis/rows"] = rows
    curated = amend(hdf5, tmp_path / "curated", lambda io: io._file["analysis/rows"].append([(2, "short")]))
    with open_nwb(curated) as io:
        assert io._file["analysis/rows"][:].tolist() == [(1, "long " * 500), (2, "short")]


@pytest.mark.parametrize("name", ["base.nwb", "base.zarr", "old.zarr"])
def test_a_base_that_has_changed_or_gone_is_named(example_file, tmp_path, name):
    MAKERS[name](example_file, base := tmp_path / name)
    curated = amend(base, tmp_path / "curated", lambda io: None)
    opener = {"base.nwb": h5py.File, "base.zarr": NWBZarrIO, "old.zarr": None}[name]
    if opener is None:
        zarr.open_array(base / "acquisition/lfp/data", mode="r+")[0, 0] += 1
    else:
        with opener(base, "r+") as file:
            getattr(file, "_file", file)["acquisition/lfp/data"][0, 0] += 1
    with pytest.raises(SourceError, match=f"{base} has changed"):
        open_nwb(curated)
    base.rename(tmp_path / "away")
    with pytest.raises(SourceError, match=f"{base}, the base of"):
        open_nwb(curated)


def test_no_other_reader_takes_it_for_a_store(hdf5, tmp_path):
    curated = amend(hdf5, tmp_path / "curated")
    assert [path.relative_to(curated).as_posix() for path in curated.rglob("zarr.json")] == ["zarr.json"]
    with pytest.raises((TypeError, ValueError), match="hdmf_zarr_amendment"):
        zarr.open_group(curated, mode="r")


def test_nothing_else_is_taken_for_it(hdf5, example_store, tmp_path):
    other = amend(example_store, tmp_path / "other")
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/thesis.txt").write_text("mine")
    for path, why in (example_store, "a whole store"), (other, "amends"), (tmp_path / "notes", "not a Zarr store"):
        with pytest.raises(DestinationError, match=why):
            open_nwb(hdf5, amend=path)
    with pytest.raises(DestinationError, match="inside the other"):
        open_nwb(example_store, amend=example_store / "curated")


def test_a_remote_base_costs_no_bulk_data(web, tmp_path):
    with NWBHDF5IO(tmp_path / "large.nwb", "w") as io:
        nwbfile = nwbfile_with(series("raw", np.arange(4_000_000.0)))
        nwbfile.add_unit(spike_times=np.arange(2_000_000.0))
        io.write(nwbfile)

    def change(io):
        io.read().units.add_column("quality", "curated", data=["good"])
        io.write(io.read())

    curated = amend(f"{web.url}/large.nwb", tmp_path / "curated", change)
    assert sum(request.sent_bytes for request in web.requests) < 3e6
    assert sum(map(len, snapshot(curated).values())) < 20_000
    with open_nwb(f"{web.url}/curated") as io:
        assert (io.read().units.quality[0], io.read().acquisition["raw"].data[-1]) == ("good", 3_999_999)


def test_a_remote_amendment_leads_only_to_allowed_places(bucket, hdf5):
    options = {"storage_options": bucket.direct_options}
    url = amend(hdf5, f"{bucket.url}/curated", allowed_locations=[hdf5.parent], **options)
    with pytest.raises(ForbiddenLocationError):
        open_nwb(url, **options)
    with open_nwb(url, allowed_locations=[hdf5.parent], **options) as io:
        assert io.read().notes == "checked"


def test_a_later_version_is_refused(hdf5, tmp_path):
    root = json.loads((path := amend(hdf5, tmp_path / "curated") / "zarr.json").read_text())
    root["hdmf_zarr_amendment"]["version"], root["attributes"] = VERSION + 1, {}
    path.write_text(json.dumps(root))
    with pytest.raises(InvalidStoreError, match=f"version {VERSION + 1}"):
        open_nwb(path.parent)


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_each_version_opens(version, tmp_path):
    """``whole.nwb`` was converted from ``curated`` by the release that made it. Never regenerate one."""
    with tarfile.open(Path(__file__).with_name(f"amendment-{version}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    assert verify(tmp_path / "curated", against=tmp_path / "whole.nwb") == []


@pytest.mark.parametrize("made", ["on the disk", "without ETags"])
def test_a_served_base_that_has_changed_between_its_samples_is_named(web, tmp_path, made):
    with NWBHDF5IO(base := tmp_path / "base.nwb", "w") as io:
        io.write(nwbfile_with(series("raw", np.arange(300_000.0))))
    web.sends_etags = made == "on the disk"
    curated = amend(base if web.sends_etags else f"{web.url}/base.nwb", tmp_path / "curated", lambda io: None)
    location, later = f"{web.url}/curated" if web.sends_etags else curated, base.stat().st_mtime + 60
    web.reset()
    open_nwb(location).close()
    assert sum(request.sent_bytes for request in web.requests) < 1.5e6
    with h5py.File(base, "r+") as file:
        file["acquisition/raw/data"][150_000] = -1
    os.utime(base, (later, later))
    with pytest.raises(SourceError, match=r"base\.nwb has changed"):
        open_nwb(location)


@pytest.mark.parametrize("name", ["base.nwb", "base.zarr", "old.zarr"])
def test_an_array_that_cannot_be_decoded_fails_alone(example_file, tmp_path, name):
    MAKERS[name](example_file, base := tmp_path / name)
    if name == "base.nwb":
        with h5py.File(base, "r+") as file:
            attributes = dict((old := file["acquisition/lfp/data"]).attrs)
            shape, group = old.shape, old.parent
            del group["data"]
            new = group.create_dataset("data", shape, "i2", chunks=shape, compression=32999, allow_unknown_filter=True)
            new.id.write_direct_chunk((0, 0), b"secret")
            new.attrs.update(attributes)
    else:
        is_v2 = name == "old.zarr"
        document = json.loads(
            (path := base / "acquisition/lfp/data" / (".zarray" if is_v2 else "zarr.json")).read_text()
        )
        unknown = {"compressor": {"id": "secret"}} if is_v2 else {"codecs": [{"name": "secret"}]}
        path.write_text(json.dumps(document | unknown))
        if is_v2:
            (base / ".zmetadata").unlink(missing_ok=True)
        else:
            root = json.loads((base / "zarr.json").read_text())
            root["consolidated_metadata"]["metadata"]["acquisition/lfp/data"] |= unknown
            (base / "zarr.json").write_text(json.dumps(root))

    def change(io):
        io.read().units.add_column("quality", "curated", data=list("abcde"))
        io.write(io.read())

    with warnings.catch_warnings(action="ignore", category=HdmfZarrWarning):
        with open_nwb(curated := amend(base, tmp_path / "curated", change)) as io:
            assert io.read().units.quality[:].tolist() == list("abcde")
            with pytest.raises(HdmfZarrError, match=r"secret|32999"):
                io.read().acquisition["lfp"].data[0]
        with pytest.raises(HdmfZarrError, match=r"secret|32999"):
            convert(curated, tmp_path / "whole.zarr")


def test_a_new_series_links_to_the_bases_data(hdf5, tmp_path):
    def change(io):
        nwbfile = io.read()
        speed = nwbfile.acquisition["speed"]
        nwbfile.add_analysis(TimeSeries(name="again", data=speed.data, unit=speed.unit, rate=2.0))
        io.write(nwbfile)

    with open_nwb(amend(hdf5, tmp_path / "curated", change)) as io:
        assert io.read().analysis["again"].data.name == "/acquisition/speed/data"
