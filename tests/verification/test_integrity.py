"""Damage is an error when it is read, and a fault when it is verified."""

import json
import os
import shutil

import numpy as np
import pytest
import zarr

from hdmf_zarr import NWBZarrIO, ZarrDataIO, verify
from hdmf_zarr.errors import DamagedChunkError, HdmfZarrWarning
from tests.support.files import nwbfile_with, save, series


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
