from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.formats.outline import outline
from hdmf_zarr.places.access import Access
from hdmf_zarr.runtime.display import format_size


def lines_of(path, depth=None):
    with open_snapshot(path, Access()) as snapshot:
        return list(outline(snapshot, depth))


def test_each_node_is_a_line_under_its_group(in_every_format):
    assert lines_of(in_every_format / "a.h5")[1:] == [
        "/",
        "  group/",
        f"    data  (40, 6) int32  {format_size(960)}",
        "    link -> /scalar",
        "    text  (2,) text",
        "  references  (2,) reference",
        f"  scalar  scalar float64  {format_size(8)}",
    ]


def test_a_store_says_what_its_files_take(in_every_format):
    store = in_every_format / "a.zarr"
    lines = lines_of(store)
    for line, folder in (lines[0], store), (lines[3], store / "group/data"):
        size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        assert line.endswith(f", {format_size(size)} stored")


def test_schemas_are_one_line_and_depth_cuts_the_rest(example_file):
    _, schemas, root, *members = lines_of(example_file, depth=1)
    assert schemas.startswith("schemas: ") and "core 2." in schemas
    assert root == "/  [NWBFile]"
    assert "  acquisition/" in members
    assert not [line for line in members if line.startswith(("   ", "  specifications"))]
