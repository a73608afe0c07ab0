"""Damage is an error when it is read, and a fault when it is verified."""

import json
import os
import shutil

import h5py
import numpy as np
import pytest
import zarr

from hdmf_zarr import NWBZarrIO, ZarrDataIO, convert, verify
from hdmf_zarr.cli import main
from hdmf_zarr.errors import DamagedChunkError, HdmfZarrWarning
from tests.support.files import load, nwbfile_with, save, series
from tests.support.hdf5 import hdf5_file


def flip(position):
    def damage(path):
        data = bytearray(path.read_bytes())
        data[position] ^= 4
        path.write_bytes(data)

    return damage


DAMAGE = {
    "first bit": flip(0),
    "middle bit": flip(9),
    "last bit": flip(-1),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-5]),
    "emptied": lambda path: path.write_bytes(b""),
    "missing": lambda path: path.unlink(),
}
LAYOUTS = {"chunks": {}, "raw chunks": {"compressors": False}, "shards": {"shards": (20,)}}


@pytest.mark.parametrize(
    "values", [np.arange(1, 61), np.array([f"text {n}" for n in range(60)])], ids=["numbers", "text"]
)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_chunk(tmp_path, damage, layout, values):
    store = save(
        nwbfile_with(series(data=ZarrDataIO(values, chunks=(10,), **LAYOUTS[layout]))),
        tmp_path / "store",
        cache_spec=False,
    )
    DAMAGE[damage](store / "acquisition/series/data/c.1")
    with NWBZarrIO(store, "r", load_namespaces=False) as io:
        data = io.read().acquisition["series"].data
    assert data[59] == values[59]
    with pytest.raises(DamagedChunkError, match=r"c\.1 of /acquisition/series/data"):
        data[:]
    assert [fault.path for fault in verify(store)] == ["/acquisition/series/data"]


def test_a_chunk_that_was_removed_on_purpose(example_store):
    (example_store / "acquisition/lfp/data/c.1.0").unlink()
    assert verify(example_store, accept_missing=True) == []
    assert not load(example_store).acquisition["lfp"].data[2500:5000].any()


def test_every_fault_is_listed(example_store, capsys):
    for chunk in 0, 2:
        (example_store / f"acquisition/lfp/data/c.{chunk}.0").unlink()
    (example_store / "units/id/zarr.json").unlink()
    assert main(["verify", str(example_store)]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert [line.partition(":")[0] for line in lines] == [
        *["/acquisition/lfp/data"] * 2,
        "/units/id",
        f"3 faults in {example_store}",
    ]


def test_broken_links_and_references(example_store):
    root = json.loads((example_store / "zarr.json").read_text())
    del root["consolidated_metadata"]
    (example_store / "zarr.json").write_text(json.dumps(root))
    for gone in "general/devices/probe", "acquisition/speed", "units/spike_times":
        shutil.rmtree(example_store / gone)
    assert [fault.path for fault in verify(example_store)] == [
        "/general/extracellular_ephys/shank/device",
        "/intervals/trials/timeseries",
        "/units",
        "/units/spike_times_index",
    ]


def test_stale_metadata_and_a_torn_table(example_store):
    zarr.open_array(example_store / "intervals/trials/start_time").append(np.array([1.0]))
    table, column = verify(example_store)
    assert (table.path, "has 5 rows" in table.problem) == ("/intervals/trials", True)
    assert (column.path, "stale" in column.problem) == ("/intervals/trials/start_time", True)


def set_value(file, path, index, value):
    file[path][index] = value


def retype(file):
    values, attributes = file["units/id"][:], dict(file["units/id"].attrs)
    del file["units/id"]
    file.create_dataset("units/id", data=values.astype("i2")).attrs.update(attributes)


def relink(file):
    del file["general/extracellular_ephys/shank/device"]
    file["general/extracellular_ephys/shank/device"] = h5py.SoftLink("/general/subject")


@pytest.mark.parametrize(
    ("change", "path", "words"),
    [
        (
            lambda file: set_value(file, "acquisition/lfp/data", (9999, 15), 9999),
            "/acquisition/lfp/data",
            "1 of its values differ from the source, the first at [9999, 15]",
        ),
        (
            lambda file: set_value(file, "intervals/trials/start_time", 0, -0.0),
            "/intervals/trials/start_time",
            "at [0]",
        ),
        (lambda file: set_value(file, "intervals/trials/stimulus", 2, "other"), "/intervals/trials/stimulus", "at [2]"),
        (
            lambda file: set_value(file, "intervals/trials/timeseries", 0, (0, 1250, file["acquisition/speed"].ref)),
            "/intervals/trials/timeseries",
            "at [0]",
        ),
        (lambda file: set_value(file, "identifier", (), "other"), "/identifier", "differ"),
        (lambda file: file["units"].attrs.modify("description", "other"), "/units", "'description'"),
        (lambda file: file["units"].attrs.create("more", 1), "/units", "only in the source"),
        (lambda file: file.create_dataset("analysis/more", data=1), "/analysis/more", "not in the store"),
        (lambda file: file.pop("general/subject"), "/general/subject", "not in the source"),
        (retype, "/units/id", "int16"),
        (relink, "/general/extracellular_ephys/shank/device", "links to"),
    ],
)
def test_any_difference_from_the_source(example_file, example_store, change, path, words):
    source = shutil.copy(example_file, example_store.with_name("changed.nwb"))
    with h5py.File(source, "r+") as file:
        change(file)
    (fault,) = verify(example_store, against=source)
    assert fault.path == path
    assert words in fault.problem


def test_progress_reaches_its_total(example_file, example_store):
    seen = []
    assert verify(example_store, example_file, progress=lambda done, total: seen.append(done / total)) == []
    assert (seen == sorted(seen), seen[-1]) == (True, 1)


@pytest.mark.parametrize("document", ["zarr.json", "acquisition/speed/data/zarr.json"])
@pytest.mark.parametrize(
    ("old", "new"), [('"float64"', '"uint64" '), ('"little"', '"big"   '), ('"little"', '"littld"')]
)
def test_metadata_that_has_rotted(example_store, document, old, new):
    path = example_store / document
    status = path.stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert "/acquisition/speed/data" in [fault.path for fault in verify(example_store)]


def test_an_array_without_metadata_and_an_index_past_the_end(example_store):
    with NWBZarrIO(example_store, "r+") as io:
        io.write(io.read(), consolidate_metadata=False)
    (example_store / "intervals/trials/stimulus/zarr.json").unlink()
    zarr.open_array(example_store / "units/spike_times").resize((79,))
    assert [str(fault) for fault in verify(example_store)] == [
        "/intervals/trials: its column 'stimulus' is missing",
        "/intervals/trials/stimulus: it has chunks or members, but no metadata",
        "/units/spike_times: the ragged column /units/spike_times has 79 values, but its index ends at 80",
    ]
    with pytest.warns(HdmfZarrWarning, match="stimulus in .* is left out"):
        NWBZarrIO(example_store, "r").close()


def test_bits_that_are_no_part_of_a_value_are_no_difference(tmp_path):
    def fill(file):
        file.create_dataset("sparse", (100,), "f8", chunks=(10,), fillvalue=-np.nan)[:10] = 1.0
        padded = np.arange(4, dtype=np.longdouble)
        padded.view("u1").reshape(4, -1)[:, 10:] |= 0xAB if np.finfo(np.longdouble).nmant == 63 else 0
        file["long"] = padded

    source = hdf5_file(tmp_path / "in.h5", fill)
    convert(source, tmp_path / "store")
    assert verify(tmp_path / "store", source) == []
    with h5py.File(source, "r+") as file:
        file["sparse"][0], file["long"][0], file["long"][3] = np.nan, -0.0, 4
    assert [fault.problem[:15] for fault in verify(tmp_path / "store", source)] == [
        "2 of its values",
        "1 of its values",
    ]
