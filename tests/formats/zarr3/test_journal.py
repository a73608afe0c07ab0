import json

import pytest

from hdmf_zarr.errors import InvalidStoreError
from hdmf_zarr.formats.zarr3.journal import JournalKeys, sealed_changes
from hdmf_zarr.places.folder import Folder

KEYS = JournalKeys.of("name")


def test_the_view_is_the_same_however_much_has_been_moved_into_place(tmp_path):
    base = Folder(str(tmp_path))
    for key, data in {"a/0": b"old", "a/1": b"kept", "a/2": b"gone", f"{KEYS.staged}a/0": b"newer"}.items():
        base.write(key, [data])
    changes = {"write": ["a/0", "b/0"], "delete": ["a/2"], "held": {"b/0": "aGVsZA=="}}
    view = sealed_changes(base, KEYS, json.dumps(changes).encode())
    steps = [
        lambda: (tmp_path / KEYS.staged / "a/0").replace(tmp_path / "a/0"),
        lambda: base.write("b/0", [b"held"]),
        (tmp_path / "a/2").unlink,
        lambda: None,
    ]
    for step in steps:
        assert {key: bytes(view.read(key)) for key, _ in view.list("")} == {
            "a/0": b"newer",
            "a/1": b"kept",
            "b/0": b"held",
        }
        assert (dict(view.list("a/")), view.read("a/2")) == ({"a/0": 5, "a/1": 4}, None)
        step()


@pytest.mark.parametrize(
    "data", [b"", b"[]", b'{"write": []}', b'{"write": "a", "delete": []}', b'{"write": [], "delete": ["../a"]}']
)
def test_a_malformed_list_of_changes_is_refused(tmp_path, data):
    with pytest.raises(InvalidStoreError, match="is malformed"):
        sealed_changes(Folder(str(tmp_path)), KEYS, data)
