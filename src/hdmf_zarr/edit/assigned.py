"""Which values of an array a writer has assigned, so that they can be laid over what other writers have saved since."""

import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from hdmf_zarr.model import grid
from hdmf_zarr.model.grid import Shape


class _Layer(NamedTuple):
    """Elements of one chunk that were assigned between two of its trips to the stage, and not before."""

    #: Packed bits, or ``None`` for all elements.
    mask: bytes | None
    #: Of the values that they replaced, if those were seen.
    digest: int | None


class Assigned:
    """It holds no values but those under the chunks that are still buffered, and a few bytes for each other chunk.

    All values that go in and out are cut to the array's edge.
    """

    def __init__(self) -> None:
        self._layers: dict[Shape, list[_Layer]] = {}
        self._open: dict[Shape, tuple[np.ndarray | None, np.ndarray | None]] = {}
        #: The objects whose staged form holds something of a revision other than the editor's own.
        self.mixed: set[Shape] = set()

    @property
    def chunks(self) -> Iterable[Shape]:
        return self._layers.keys()

    def open(self, chunk: Shape, old: np.ndarray | None, *, is_covered: bool) -> None:
        """A chunk enters the buffer. ``old`` are its values, which only one that is covered may lack."""
        self._open[chunk] = None if is_covered or old is None else np.zeros(old.shape, bool), old

    def mark(self, chunk: Shape, index: Any) -> None:
        if (mask := self._open[chunk][0]) is not None:
            mask[index] = True

    def close(self, chunks: Iterable[Shape]) -> None:
        for chunk in chunks:
            mask, old = self._open.pop(chunk)
            layers = self._layers.setdefault(chunk, [])
            if layers and (old is None or layers[-1].mask is None):
                layers += [] if layers[-1].mask is None else [_Layer(None, None)]
            elif old is None:
                layers.append(_Layer(None, None))
            elif mask is None and not layers:
                layers.append(_Layer(None, digest_of(old)))
            elif (new := ~self._union(chunk, old.shape) & (True if mask is None else mask)).any():
                layers.append(_Layer(zlib.compress(np.packbits(new).tobytes(), 1), digest_of(old[new])))

    def is_blind(self, chunk: Shape) -> bool:
        """Whether all of a chunk was assigned, and none of it seen."""
        return self._layers[chunk] == [(None, None)]

    def laid_over(self, chunk: Shape, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray | None:
        """``None`` if they have changed values that we saw and replaced, since one of the two changes would be lost."""
        for layer in self._layers[chunk]:
            if layer.digest not in (None, digest_of(theirs[_unpacked(layer, theirs.shape)])):
                return None
        merged, mask = theirs.copy(), self._union(chunk, theirs.shape)
        merged[mask] = ours[mask]
        return merged

    def _union(self, chunk: Shape, shape: Shape) -> np.ndarray:
        union = np.zeros(shape, bool)
        for layer in self._layers[chunk]:
            union |= _unpacked(layer, shape)
        return union


def _unpacked(layer: _Layer, shape: Shape) -> np.ndarray:
    if layer.mask is None:
        return np.ones(shape, bool)
    bits = np.frombuffer(zlib.decompress(layer.mask), np.uint8)
    return np.unpackbits(bits, count=grid.nbytes(shape, bits.dtype)).view(bool).reshape(shape)


def digest_of(values: np.ndarray) -> int:
    """Text is held by pointers, and a compound may have padding."""
    if values.dtype.kind in "OV":
        return zlib.crc32(repr(values.ravel().tolist()).encode())
    return zlib.crc32(values.ravel().view(np.uint8).data)
