"""LINDI files that others wrote."""

import base64
import json

import h5py
import numpy as np
import pytest
from pynwb import NWBHDF5IO

from hdmf_zarr import NWBZarrIO, ZarrIO, convert, verify
from hdmf_zarr.errors import InvalidStoreError, NotFoundError, SourceError
from tests.support.hdf5 import hdf5_file
from tests.support.oracle import assert_same_contents
from tests.support.peer import unpack

SAMPLES = [
    "rich.nwb.lindi.json",
    "rich_split.nwb.lindi.json",
    "records.nwb.lindi.json",
    "rich.nwb.lindi.tar",
    "rich_appended.nwb.lindi.tar",
]
GROUP = {"zarr_format": 2}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return unpack("lindi_0.4.6", tmp_path_factory.mktemp("lindi"))


def zarray(shape, chunks=None, dtype="<i2", **fields):
    filters = [{"id": "json2"}] if dtype == "|O" else None
    usual = {"fill_value": 0, "order": "C", "compressor": None, "filters": filters, "zarr_format": 2}
    return usual | {"shape": shape, "chunks": chunks or shape, "dtype": dtype} | fields


def reference(path, object_id=None):
    return {"_REFERENCE": {"source": ".", "path": path, "object_id": object_id, "source_object_id": None}}


def lindi(folder, refs, encoding="utf-8", **fields):
    (folder / "data.bin").write_bytes(np.arange(100, dtype="<i2").tobytes())
    (folder / "a.lindi.json").write_text(json.dumps({"refs": {".zgroup": GROUP} | refs} | fields), encoding)
    return folder / "a.lindi.json"


def root_of(index, **options):
    with ZarrIO(index, "r", **options) as io:
        return io.read_builder()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", SAMPLES)
def test_each_sample_equals_its_twin(samples, name, tmp_path):
    twin = samples / name.partition(".lindi")[0].replace("_split", "")
    with NWBHDF5IO(twin, "r") as original, NWBZarrIO(samples / name, "r") as io:
        assert len(io.read().all_children()) == len(original.read().all_children())
        assert_same_contents(io, original)
    convert(samples / name, tmp_path / "a.zarr")
    assert verify(tmp_path / "a.zarr", against=twin) == []


@pytest.mark.parametrize("size", [100, 1000, 5000, 200_000, 2_109_000])
def test_a_truncated_archive_is_an_error(samples, tmp_path, size):
    (tmp_path / "a.lindi.tar").write_bytes((samples / "rich_appended.nwb.lindi.tar").read_bytes()[:size])
    with pytest.raises(InvalidStoreError, match="damaged"):
        ZarrIO(tmp_path / "a.lindi.tar", "r", index_source=samples / "rich.nwb")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_form_of_entry(tmp_path, encoding):
    refs = {
        "x/.zarray": json.dumps(zarray([11], [2], fill_value=-1)),
        "x/0": ["{{folder}}/{{name}}", 20, 4],
        "x/1": "base64:" + base64.b64encode(b"\xff\x7f\x01\x00").decode(),
        "x/2": "A\0B\0",
        "x/4": ["./data.bin", 0, 4],
        "x/5": ["data.bin", 198, 2],
        "x/9": "outside the array",
    }
    index = lindi(tmp_path, refs, encoding, templates={"folder": str(tmp_path), "name": "data.bin"}, unknown=1)
    assert root_of(index)["x"].data[:].tolist() == [10, 11, 32767, 1, 65, 66, -1, -1, 0, 1, 99]


def test_a_relative_url_is_beside_the_index_or_else_in_the_working_directory(tmp_path, monkeypatch):
    index = lindi(tmp_path, {"x/.zarray": zarray([2]), "x/0": ["data.bin", 2, 4]})
    (other := tmp_path / "other").mkdir()
    (other / "data.bin").write_bytes(bytes(range(8)))
    monkeypatch.chdir(other)
    assert root_of(index)["x"].data[:].tolist() == [1, 2]
    (tmp_path / "data.bin").unlink()
    assert root_of(index)["x"].data[:].tolist() == [0x0302, 0x0504]
    (other / "data.bin").rename(other / "moved.bin")
    with pytest.raises(NotFoundError, match=r"data\.bin"):
        root_of(index)
    assert root_of(index, index_source="moved.bin")["x"].data[0] == 0x0302


def test_links_references_rows_and_attributes(tmp_path):
    fields = [["n", "int32"], ["name", "<REFERENCE>"], ["to", "<REFERENCE>"]]
    refs = {
        "g/.zgroup": GROUP,
        "g/.zattrs": {"object_id": "id", "limits": ["-Infinity", 1], "gain": "NaN", "names": ["a", "NaN"]},
        "link/.zgroup": GROUP,
        "link/.zattrs": {"_SOFT_LINK": {"path": "/g"}},
        "rows/.zarray": zarray([3], [2], "|O"),
        "rows/.zattrs": {"_COMPOUND_DTYPE": fields, "owner": reference("/g", "id")},
        "rows/0": json.dumps([[1, "é", reference("/g")], [2, "", reference("/g")], "|O", [2]]),
        "rows/1": json.dumps([[3, "c", reference("/word")], 0, "|O", [2]]),
        "word/.zarray": zarray([1], dtype="<U2", fill_value=""),
        "word/.zattrs": {"_SCALAR": True},
        "word/0": "h\0\0\0i\0\0\0",
    }
    root = root_of(lindi(tmp_path, refs))
    group = root["g"]
    assert root.links["link"].builder is root["rows"].attributes["owner"] is group
    assert [tuple(row) for row in root["rows"].data[:]] == [(1, "é", group), (2, "", group), (3, "c", root["word"])]
    assert root["word"].data == "hi"
    assert (group.attributes["limits"].tolist(), list(group.attributes["names"])) == ([-np.inf, 1], ["a", "NaN"])
    assert np.isnan(group.attributes["gain"])


@pytest.mark.parametrize(
    ("refs", "cause"),
    [
        ({"x/0": ["data.bin", 198, 4]}, "past the end"),
        ({"x/0": ["data.bin", -2, 4]}, "past the end"),
        ({"x/0": ["data.bin", 2**63 - 2, 4]}, "past the end"),
        ({"x/0": ["data.bin", 0.5, 4]}, "not an integer"),
        ({"x/0": ["data.bin"]}, "/x"),
        ({"x/0": ["data.bin", 0, 2]}, "2 bytes where 4"),
        ({"x/0": "base64:!"}, "/x"),
        ({"x/0.0": "abcd"}, "not that of a chunk"),
        ({"y/0": "abcd"}, "no .zarray"),
        ({"../y/.zgroup": GROUP}, "not inside a group"),
        ({"x/.zarray": zarray([-1])}, "shape"),
        ({"x/.zarray": zarray([2], dtype="|O", filters=[{"id": "pickle"}])}, "pickle"),
        ({"x/.zarray": zarray([2], dtype="|O"), "x/0": '["a", 1, "|O", [2]]'}, "of type text"),
        ({"x/.zattrs": {"_SCALAR": True}}, "scalar"),
        ({"x/.zattrs": {"object_id": "a", "me": reference("/x", "b")}}, "another id"),
    ],
)
def test_damage_is_named(tmp_path, refs, cause):
    with pytest.raises(InvalidStoreError, match=cause):
        root_of(lindi(tmp_path, {"x/.zarray": zarray([2])} | refs))["x"].data[:]


def test_truncated_json_and_a_later_version(tmp_path):
    index = lindi(tmp_path, {}, version=2)
    with pytest.raises(InvalidStoreError, match="version"):
        root_of(index)
    index.write_bytes(index.read_bytes()[:20])
    with pytest.raises(InvalidStoreError, match="damaged"):
        root_of(index)


@pytest.mark.parametrize("change", [{"padding": 50}, {"object_id": "other"}, {"dtype": "u2"}])
def test_a_source_that_was_written_again_is_noticed_without_a_stamp(tmp_path, change):
    def write(padding=1, object_id="id", dtype="i2"):
        def fill(file):
            file.attrs["object_id"] = object_id
            file["a"], file["x"], file["z"] = np.zeros(padding), np.arange(9, dtype=dtype), np.zeros(500)

        with h5py.File(hdf5_file(tmp_path / "a.h5", fill)) as file:
            return file["x"].id.get_offset()

    index = lindi(tmp_path, {".zattrs": {"object_id": "id"}, "x/.zarray": zarray([9]), "x/0": ["a.h5", write(), 18]})
    assert root_of(index)["x"].data[:].tolist() == list(range(9))
    write(**change)
    with pytest.raises(SourceError, match="has changed"):
        root_of(index)
