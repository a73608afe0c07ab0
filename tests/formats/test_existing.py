import pytest

from hdmf_zarr.errors import IncompleteStoreError, InvalidStoreError, NotFoundError
from hdmf_zarr.formats.existing import Existing, existing_at, no_store_error
from hdmf_zarr.formats.zarr3.journal import COMMIT, UNFINISHED
from hdmf_zarr.model.paths import CONTROL_PREFIX
from hdmf_zarr.places.opening import open_place


def place_with(folder, keys):
    for key in keys:
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        (folder / key).write_text('{"zarr_format": 3}')
    return open_place(folder, None)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ([], Existing.NOTHING),
        ([f"{CONTROL_PREFIX}other"], Existing.NOTHING),
        (["zarr.json", ".zgroup"], Existing.STORE),
        ([COMMIT, UNFINISHED], Existing.STORE),
        ([UNFINISHED, ".zgroup"], Existing.UNFINISHED),
        ([".zgroup"], Existing.ZARR2_STORE),
        ([".zarray"], Existing.ZARR2_STORE),
        (["inner/zarr.json"], Existing.FOREIGN_FOLDER),
    ],
)
def test_a_folder_is_known_by_its_keys(tmp_path, keys, expected):
    assert existing_at(place_with(tmp_path, keys)) is expected


def test_what_is_no_folder(tmp_path):
    (tmp_path / "file").touch()
    found = [existing_at(open_place(tmp_path / name, None)) for name in ("file", "absent")]
    assert found == [Existing.FILE, Existing.NOTHING]


@pytest.mark.parametrize(
    ("keys", "kind", "words"),
    [
        ([], NotFoundError, "there is no Zarr store"),
        ([UNFINISHED], IncompleteStoreError, "--resume"),
        ([".zgroup"], InvalidStoreError, "is a Zarr v2 store, not a Zarr v3 store"),
        (["notes.txt"], InvalidStoreError, "is a folder that is not a Zarr store"),
    ],
)
def test_the_error_says_what_is_there_instead(tmp_path, keys, kind, words):
    error = no_store_error(place_with(tmp_path, keys))
    assert type(error) is kind and words in str(error)
