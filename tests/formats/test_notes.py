import pytest

from hdmf_zarr.formats.notes import as_comment, conversion_notes, from_comment


@pytest.mark.parametrize("excluded", [[], ["/a b", '/"µ"']])
def test_notes_come_back_from_a_comment(excluded):
    notes = conversion_notes("0a1b", excluded)
    assert from_comment(as_comment(notes).encode()) == notes


@pytest.mark.parametrize("comment", [b"", b"made by hand", b"\xff", b"converted_from 0a excluded [", b"converted_from"])
def test_other_comments_say_nothing(comment):
    assert from_comment(comment) == {}
