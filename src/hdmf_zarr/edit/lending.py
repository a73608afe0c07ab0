"""Arrays that a writer has sent to other processes, by pickle or by fork. Each assignment there is a commit."""

from collections.abc import Callable
from typing import Any

from hdmf_zarr.edit.buffer import ArrayBuffer
from hdmf_zarr.edit.modes import join_store
from hdmf_zarr.edit.seen import Seen, StaleReadError
from hdmf_zarr.errors import StoreChangedError

_ATTEMPTS = 20


def write_through(lent: Any, path: str, assign: Callable[[ArrayBuffer], None], seen: Seen) -> None:
    """Save one assignment to an array of the snapshot ``lent``. Of two that overlap, the later stands.

    It is refused if it replaces values that were ``seen``, and that another writer has changed since.
    """
    attempts = _ATTEMPTS
    while True:
        with join_store(lent.place, base=lent.base) as editor:
            lent.check_same_array(path, editor)
            before, array = Seen(seen), editor.buffer(path)
            array.seen = left = Seen(before)
            try:
                assign(array)
                editor.commit()
            except StoreChangedError as error:
                editor.discard()
                if isinstance(error, StaleReadError):
                    seen.clear()
                    raise
                if not (attempts := attempts - 1):
                    raise
            else:
                for chunk in before.keys() - left.keys():
                    seen.pop(chunk, None)
                return
