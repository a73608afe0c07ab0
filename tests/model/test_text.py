from hypothesis import example, given
from hypothesis import strategies as st

from hdmf_zarr.model.text import as_text, escape, unescape


@given(st.binary() | st.text())
@example("\U0010ff41")
@example("\U0010ff41".encode() + b"\xff")
@example("\0\0")
def test_escaped_text_is_utf8_and_comes_back(value):
    stored = escape(value).encode().decode()
    assert not stored.endswith("\0")
    assert unescape(stored) == as_text(value)
