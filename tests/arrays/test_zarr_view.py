import json

import numpy as np
import pytest
import zarr

from hdmf_zarr.arrays.zarr_view import portable, zarr_view
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.places.access import Access
from tests.formats.every_format import NAMES, VALUES, write_every_format


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_every_format(tmp_path_factory.mktemp("formats"))


@pytest.fixture(params=NAMES.values())
def view(request, folder):
    with open_snapshot(folder / request.param, Access()) as snapshot:
        yield zarr_view(snapshot)


@pytest.mark.parametrize(("path", "expected"), [("/group/data", VALUES.tolist()), ("/group/text", ["é", ""])])
def test_its_document_and_chunks_are_an_array_for_zarr(view, tmp_path, path, expected):
    metadata = view.metadata(path)
    (tmp_path / "zarr.json").write_text(json.dumps(view.document(path)))
    for coords in np.ndindex(metadata.object_grid):
        (tmp_path / metadata.object_name(coords)).write_bytes(view.read(path, coords, 0, None))
    assert zarr.open_array(tmp_path)[:].tolist() == expected


def test_it_lists_the_chunks_under_a_path(view):
    keys = set(view.object_keys("/group/data")) - {"group/data/zarr.json"}
    assert keys == {f"group/data/c.{row}.{column}" for row in range(3) for column in range(2)}


def test_a_range_is_part_of_a_chunk_and_there_is_none_outside_the_array(view):
    whole = bytes(view.read("/group/data", (1, 1), 0, None))
    assert bytes(view.read("/group/data", (1, 1), 3, 5)) == whole[3:8]
    assert bytes(view.read("/group/data", (1, 1), -4, None)) == whole[-4:]
    assert view.read("/group/data", (3, 0), 0, None) is None


def test_a_document_is_made_once_and_holds_the_links(view):
    assert view.document("/group") is view.document("/group")
    assert [(link["name"], link["path"]) for link in view.attributes("/group")["_LINKS"]] == [("link", "/scalar")]


def test_both_spellings_of_a_compound_become_one():
    fields = [{"name": "n", "data_type": "int16"}]
    new = {"data_type": {"name": "struct", "configuration": {"fields": fields}}, "fill_value": {"n": 1}}
    old = {"data_type": {"name": "structured", "configuration": {"fields": [["n", "int16"]]}}, "fill_value": "AQA="}
    assert portable(new) == portable(old) == (new if hasattr(zarr.dtype, "Struct") else old)
