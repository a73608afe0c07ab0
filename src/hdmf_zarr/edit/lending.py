"""Arrays that a writer has sent to other processes, by pickle or by fork. Each assignment there is a commit."""

from collections.abc import Callable
from typing import Any

from hdmf_zarr.edit.buffer import ArrayBuffer
from hdmf_zarr.edit.modes import join_store
from hdmf_zarr.errors import StoreChangedError

_ATTEMPTS = 20


def write_through(lent: Any, path: str, assign: Callable[[ArrayBuffer], None]) -> None:
    """Save one assignment to an array of the snapshot ``lent``. Of two that overlap, the later stands."""
    attempts = _ATTEMPTS
    while True:
        with join_store(lent.place, base=lent.base) as editor:
            lent.check_same_array(path, editor)
            try:
                assign(editor.buffer(path))
                return editor.commit()
            except StoreChangedError:
                editor.discard()
                if not (attempts := attempts - 1):
                    raise
