"""A manifest as pages of compressed integers, each of which loads when one of its chunks is read."""

from typing import Any

import numpy as np

from hdmf_zarr.chunks.file_sources import ChunkManifest, Manifest
from hdmf_zarr.codecs.chain import CRC32C, Chain, codec
from hdmf_zarr.codecs.equivalents import blosc
from hdmf_zarr.formats.index.container import Blobs, Container, damaged
from hdmf_zarr.places.file import File
from hdmf_zarr.runtime.lru import Lru

PAGE_ROWS = 1 << 16
MAX_PAGE_ROWS = 1 << 20
_KEPT_PAGES = 32
_CODECS = [codec("bytes", endian="little"), blosc("zstd", 3, "shuffle", 8), CRC32C]


def _chain(rows: int) -> Chain:
    return Chain(_CODECS, np.dtype(np.int64), (4, rows))


def write_pages(manifest: ChunkManifest, blobs: Blobs) -> list[list[int]]:
    """Each page's first chunk number, its count of chunks, and its blob."""
    pages = []
    for start in range(0, len(manifest), PAGE_ROWS):
        numbers, offsets, sizes, masks = manifest.take(slice(start, start + PAGE_ROWS)).columns()
        # Most chunks follow the one before, in the grid and in the file, which makes these two runs of one value.
        steps = np.diff(numbers, prepend=numbers[0])
        gaps = offsets - np.r_[0, (offsets + sizes)[:-1]]
        data = _chain(len(numbers)).encode(np.stack([steps, gaps, sizes, masks]))
        pages.append([int(numbers[0]), len(numbers), *blobs.add(data)])
    return pages


class PagedManifest(Manifest):
    def __init__(self, container: Container, pages: Any, path: str, chunk_count: int, source: File) -> None:
        self._container, self._path, self._source = container, path, source
        self._pages = container.places(pages, 4)
        #: Page ``i`` holds chunks from ``edges[i]`` up to ``edges[i + 1]``.
        self._edges = np.r_[self._pages[:, 0], chunk_count]
        counts = self._pages[:, 1]
        if ((counts < 1) | (counts > MAX_PAGE_ROWS) | (counts > np.diff(self._edges))).any():
            raise ValueError("its pages do not go with its shape")
        self._loaded: Lru[ChunkManifest] = Lru(_KEPT_PAGES)

    def __len__(self) -> int:
        return int(self._pages[:, 1].sum())

    def entries(self, numbers: np.ndarray) -> tuple[np.ndarray, ChunkManifest]:
        owners = np.searchsorted(self._edges, numbers, "right") - 1
        wanted = [page for page in np.unique(owners).tolist() if 0 <= page < len(self._pages)]
        if len(wanted) == 1:
            return self._load(wanted)[0].entries(numbers)
        parts = []
        for start in range(0, len(wanted), _KEPT_PAGES):
            group = wanted[start : start + _KEPT_PAGES]
            parts += [
                rows.entries(numbers[owners == page])[1] for page, rows in zip(group, self._load(group), strict=True)
            ]
        return ChunkManifest.joined(parts).in_order().entries(numbers)

    def whole(self) -> ChunkManifest:
        return ChunkManifest.joined(self._load(list(range(len(self._pages)))))

    def _load(self, pages: list[int]) -> list[ChunkManifest]:
        found = {page: rows for page in pages if (rows := self._loaded.get(page)) is not None}
        missing = [page for page in pages if page not in found]
        blobs = self._container.read_ranges(self._pages[missing, 2], self._pages[missing, 3]) if missing else []
        for page, data in zip(missing, blobs, strict=True):
            found[page] = self._loaded.put(page, self._decode(page, data))
        return [found[page] for page in pages]

    def _decode(self, page: int, data: Any) -> ChunkManifest:
        first, count = self._pages[page, :2].tolist()
        try:
            steps, gaps, sizes, masks = _chain(count).decode(data)
            numbers = first + np.cumsum(steps)
            if steps[0] or (numbers[1:] <= numbers[:-1]).any() or numbers[-1] >= self._edges[page + 1]:
                raise ValueError("its chunks are out of order")
            rows = ChunkManifest(numbers, np.cumsum(gaps + sizes) - sizes, sizes.copy(), masks.astype(np.uint32))
            check_ranges(rows.offsets, rows.sizes, self._source.location, self._source.size)
        except (ValueError, RuntimeError) as error:
            raise damaged(self._container.location, f"the manifest of {self._path}: {error}") from error
        return rows


def check_ranges(offsets: Any, sizes: Any, location: str, size: int) -> None:
    if np.any(offsets < 0) or np.any(sizes < 0) or np.any(offsets > size - sizes):
        raise ValueError(f"it points past the end of {location}, which has {size} bytes")
