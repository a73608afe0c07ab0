import pytest

from hdmf_zarr.edit.consistency import missing_parts, new_flaw, removal
from hdmf_zarr.errors import NotFoundError, UnsupportedDataError


def lacking(snapshot, root):
    return snapshot.with_tree(
        {path: node for path, node in snapshot.tree.items() if not f"{path}/".startswith(f"{root}/")}
    )


@pytest.mark.parametrize(
    ("path", "flaw"),
    [
        ("/units/id", "/units would not open: its dataset 'id' is missing"),
        ("/intervals/trials/stimulus", "its column 'stimulus' is missing"),
        ("/acquisition/lfp/starting_time", "its 'timestamps' or its 'starting_time' is missing"),
        ("/general/devices", "which is not there"),
    ],
)
def test_a_flaw_is_named_once_it_is_new(whole, path, flaw):
    assert flaw in new_flaw(whole, left := lacking(whole, path), [path])
    assert new_flaw(left, left, [path]) is None


def test_a_column_goes_with_its_index_and_its_name(whole):
    changes, left = removal(whole, "/units/spike_times")
    assert changes.replaced == ["/units/spike_times", "/units/spike_times_index"]
    assert "spike_times" not in list(left.attributes("/units")["colnames"])
    assert list(missing_parts(left)) == []


@pytest.mark.parametrize(
    ("path", "error"),
    [
        ("/", UnsupportedDataError),
        ("/specifications/core", UnsupportedDataError),
        ("/units/spike_times_index", UnsupportedDataError),
        ("/absent", NotFoundError),
    ],
)
def test_what_cannot_be_removed(whole, path, error):
    with pytest.raises(error):
        removal(whole, path)
