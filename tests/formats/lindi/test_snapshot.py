"""LINDI files that others wrote."""

import pytest
from pynwb import NWBHDF5IO

from hdmf_zarr import NWBZarrIO, convert, verify
from hdmf_zarr.errors import InvalidStoreError
from tests.formats.lindi.indexes import GROUP, lindi, reference, root_of, zarray
from tests.support.oracle import assert_same_contents

SAMPLES = [
    "rich.nwb.lindi.json",
    "rich_split.nwb.lindi.json",
    "records.nwb.lindi.json",
    "rich.nwb.lindi.tar",
    "rich_appended.nwb.lindi.tar",
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", SAMPLES)
def test_each_sample_equals_its_twin(samples, name, tmp_path):
    twin = samples / name.partition(".lindi")[0].replace("_split", "")
    with NWBHDF5IO(twin, "r") as original, NWBZarrIO(samples / name, "r") as io:
        assert len(io.read().all_children()) == len(original.read().all_children())
        assert_same_contents(io, original)
    convert(samples / name, tmp_path / "a.zarr")
    assert verify(tmp_path / "a.zarr", against=twin) == []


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
        ({"x/.zarray": zarray([2], dtype="|O"), "x/0": '["a", 1, "|O", [2]]'}, "where text is due"),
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
