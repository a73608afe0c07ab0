import json

import h5py
import pytest

from hdmf_zarr import convert, open_nwb
from hdmf_zarr.cli import main
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.formats.outline import outline
from hdmf_zarr.places.access import Access
from hdmf_zarr.runtime.display import format_size
from tests.formats.every_format import NAMES
from tests.support.archive import size_of


def described(path, capsys):
    assert main(["info", str(path), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    return found | {node["path"]: node for node in found["nodes"]}


def lines_of(path, depth=None):
    with open_snapshot(path, Access()) as snapshot:
        return list(outline(snapshot, depth))


def test_each_node_is_a_line_under_its_group(in_every_format):
    with h5py.File(in_every_format / "a.h5") as file:
        stored = file["group/data"].id.get_storage_size()
    assert lines_of(in_every_format / "a.h5")[1:] == [
        "/",
        "  group/",
        f"    data  (40, 6) int32  960 B, chunks (16, 4), zlib(4), ratio {960 / stored:.2f}, {stored} B stored",
        "    link -> /scalar",
        "    text  (2,) text  uncompressed",
        "  references  (2,) reference  uncompressed",
        f"  scalar  scalar float64  {format_size(8)}",
    ]


def test_a_store_says_what_its_files_take(in_every_format):
    store = in_every_format / "a.zarr"
    lines = lines_of(store)
    for line, folder in (lines[0], store), (lines[3], store / "group/data"):
        assert f", {format_size(size_of(folder))} stored" in line


@pytest.mark.parametrize("name", NAMES.values())
def test_every_format_says_how_an_array_is_stored(name, in_every_format, capsys):
    found, path = described(in_every_format / name, capsys), in_every_format / name
    data = found["/group/data"]
    with h5py.File(in_every_format / "a.h5") as file:
        stored = size_of(path / "group/data") if path.is_dir() else file["group/data"].id.get_storage_size()
    assert (found["stored_bytes"], data["stored_bytes"], data["nbytes"]) == (size_of(path), stored, 960)
    assert data["ratio"] == pytest.approx(960 / stored, abs=0.001)
    assert data["chunks"] == [16, 4] and data["codecs"]
    assert found["/group/link"]["target"] == "/scalar"


@pytest.mark.parametrize("is_store", [False, True])
def test_an_amendment_shows_how_its_base_stores_what_it_has_not_changed(is_store, example_file, tmp_path, capsys):
    base = tmp_path / "base.zarr" if is_store else example_file
    if is_store:
        convert(example_file, base)
    with open_nwb(base, amend=tmp_path / "changes") as io:
        (nwbfile := io.read()).add_scratch([1.0, 2.0], name="new", description="new")
        io.write(nwbfile)
    found, path = described(tmp_path / "changes", capsys), "/acquisition/lfp/data"
    assert found[path] == described(base, capsys)[path]
    assert (found["stored_bytes"], found["ratio"]) == (size_of(tmp_path / "changes"), None)
    assert found["/scratch/new"]["stored_bytes"] and found["base"] == str(base)


def test_schemas_are_one_line_and_depth_cuts_the_rest(example_file):
    _, schemas, root, *members = lines_of(example_file, depth=1)
    assert schemas.startswith("schemas: ") and "core 2." in schemas
    assert root == "/  [NWBFile]"
    assert "  acquisition/" in members
    assert not [line for line in members if line.startswith(("   ", "  specifications"))]
