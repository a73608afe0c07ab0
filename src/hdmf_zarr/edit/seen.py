"""What a writer has read of an array, so that ``data[0] += 1`` never undoes what another has assigned in between."""

from collections.abc import Container
from typing import Any

import numpy as np

from hdmf_zarr.chunks.selection import Selection
from hdmf_zarr.edit.assigned import digest_of
from hdmf_zarr.errors import StoreChangedError
from hdmf_zarr.model.grid import Shape

# The digest of text or of a compound takes longer than reading it does.
_MAX_SLOW_ELEMENTS = 256


class StaleReadError(StoreChangedError):
    """Repeating only the assignment would not help, since its values came from the read."""


class Seen(dict[Shape, tuple[Any, int]]):
    """By chunk: which of its elements the last read picked, and their digest. It holds no values."""

    def note(self, selection: Selection, values: np.ndarray, chunks: Shape, but: Container[Shape] = ()) -> None:
        values = values.reshape(selection.buffer_shape)
        for chunk, inner, outer in selection.pieces(chunks):
            part = values[outer]
            if chunk in but or (values.dtype.kind in "OV" and part.size > _MAX_SLOW_ELEMENTS):
                self.pop(chunk, None)
            else:
                self[chunk] = _picks(inner, chunks), digest_of(part)

    def note_item(self, row: int, value: Any, dtype: np.dtype, chunks: Shape, but: Container[Shape] = ()) -> None:
        number, offset = divmod(row, chunks[0])
        if (number,) not in but:
            part = np.empty(1, dtype)
            part[0] = value
            self[number,] = (range(offset, offset + 1),), digest_of(part)

    def take(self, chunk: Shape, inner: tuple[Any, ...], chunks: Shape) -> int | None:
        """For a chunk that is being assigned to: the digest, if just these elements were read."""
        picks, digest = self.pop(chunk, (None, None))
        return digest if picks is not None and picks == _picks(inner, chunks) else None


def _picks(inner: tuple[Any, ...], chunks: Shape) -> tuple[Any, ...]:
    return tuple(
        range(length)[index] if isinstance(index, slice) else hash(index.tobytes())
        for index, length in zip(inner, chunks, strict=False)
    )
