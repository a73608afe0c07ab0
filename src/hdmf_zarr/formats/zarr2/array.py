"""A Zarr v2 array as a node: its values, and its chunks for copying."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from typing import Any

import numpy as np

from hdmf_zarr.chunks.selection import Selection
from hdmf_zarr.chunks.source import ChunkedSource
from hdmf_zarr.codecs.chain import MissingCodecError, serializer_for
from hdmf_zarr.errors import DamagedChunkError, SourceError, StorageError, UnsafePickleCodecError
from hdmf_zarr.formats.zarr2.array_metadata import Zarr2Metadata
from hdmf_zarr.formats.zarr2.attributes import DTYPE
from hdmf_zarr.formats.zarr2.codecs import Pipeline, kept_chain, kept_compression, looks_whole
from hdmf_zarr.formats.zarr2.elements import ToElement, as_values, element_type
from hdmf_zarr.formats.zarr2.link_sources import LinkSources
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.attributes import labels_in
from hdmf_zarr.model.dtypes import Kind, fields_of, kind_of
from hdmf_zarr.model.elements import stored_dtype
from hdmf_zarr.model.grid import Region, Shape
from hdmf_zarr.model.nodes import ArrayNode, ArraySource, Buffer, Codec, EncodedChunks, Layout, ScalarSource, Storage
from hdmf_zarr.places.place import Place


class Zarr2Chunks:
    """The chunks of one array, as they are stored."""

    def __init__(self, place: Place, path: str, metadata: Zarr2Metadata) -> None:
        self.place, self.path, self.metadata, self.pipeline = place, path, metadata, Pipeline(metadata)
        #: Chunks that came along with those of other arrays, to save round trips.
        self.fetched: dict[Shape, Buffer | None] = {}
        self.is_schema = False

    def key(self, coords: Shape) -> str:
        return paths.key_prefix(self.path) + self.metadata.chunk_name(coords)

    def read(self, coords: Shape) -> np.ndarray | None:
        """The part of a chunk that lies inside the array, or ``None`` if it is absent."""
        if self.is_schema and self.pipeline.serializer["id"] == "pickle":
            with self.naming(coords):
                raise UnsafePickleCodecError("it is a pickled schema, which no release of hdmf-zarr writes")
        data = self.fetched[coords] if coords in self.fetched else self.place.read(self.key(coords))
        if data is None:
            return None
        extent = grid.block_region(coords, self.metadata.chunks, self.metadata.shape)
        with self.naming(coords):
            return grid.view_of(self.pipeline.decode(data), grid.relative(extent, extent))

    def present(self) -> list[Shape] | None:
        """``None`` where the store cannot tell."""
        prefix = paths.key_prefix(self.path)
        try:
            names = [key[len(prefix) :] for key, _ in self.place.list(prefix)] if self.place.traits.can_list else []
        except StorageError:
            return None
        # A web server without listings seems to have an empty folder, which must not pass for an empty array.
        return sorted(filter(None, map(self.metadata.chunk_coords, names))) if ".zarray" in names else None

    @contextmanager
    def naming(self, coords: Shape) -> Iterator[None]:
        """Make any failure to decode a chunk an error that says which chunk it is."""
        put = f"{self.path} in {self.place.location}"
        try:
            yield
        except UnsafePickleCodecError as error:
            raise UnsafePickleCodecError(f"cannot read {put}: {error}") from None
        except MissingCodecError as error:
            raise SourceError(f"cannot read {put}: {error}") from error
        except Exception as error:
            name, cause = self.metadata.chunk_name(coords), str(error) or type(error).__name__
            raise DamagedChunkError(f"chunk {name} of {put} is damaged: {cause}") from error


class Zarr2Array(ChunkedSource, EncodedChunks):
    def __init__(self, stored: Zarr2Chunks, dtype: np.dtype, to_element: ToElement = str) -> None:
        super().__init__()
        self.stored, self.dtype, self._to_element = stored, dtype, to_element
        self.path, self.shape, self.concurrency = stored.path, stored.metadata.shape, stored.place.traits.concurrency
        self.location, self.chunks, self._metadata = stored.place.location, stored.metadata.chunks, stored.metadata
        # Compounds with text are mostly padding once stored, which the default codec handles best.
        is_padded = bool(dtype.names) and dtype.hasobject
        self.kept = None if is_padded else kept_compression(stored.pipeline.stages, stored_dtype(dtype))

    @cached_property
    def codecs(self) -> list[Codec]:  # type: ignore[override]
        serializer = serializer_for(stored_dtype(self.dtype))
        return [serializer, *self.kept.stages] if self.kept else kept_chain(self._metadata) or [serializer]

    def storage(self) -> Storage:
        return Storage(None, self.chunks, None, self._metadata.named_codecs)

    def load(self, chunks: list[Shape]) -> list[np.ndarray | None]:
        return list(map(self._chunk, chunks))

    def _chunk(self, coords: Shape) -> np.ndarray | None:
        if (stored := self.stored.read(coords)) is None:
            self._fill_at(coords)
            return None
        with self.stored.naming(coords):
            return as_values(stored, self.dtype, self._to_element)

    def read(self, region: Region) -> np.ndarray:
        # Objects are slow to decode and are read more than once. The rest of a chunk is likely to be next.
        edges = zip(region, self.chunks, self.shape, strict=True)
        cuts = any(axis.start % step or (axis.stop % step and axis.stop != length) for axis, step, length in edges)
        return self.gather(Selection.of_region(region), keep=self.dtype.hasobject or cuts)

    @cached_property
    def fill(self) -> np.ndarray:  # type: ignore[override]
        return self._fill_at(())

    def _fill_at(self, coords: Shape) -> np.ndarray:
        """What an absent chunk reads as."""
        with self.stored.naming(coords):
            if self._metadata.fill is None or (
                self._metadata.stored.hasobject and kind_of(self.dtype) is not Kind.TEXT
            ):
                raise ValueError("it is missing, and the array has no fill value of its type")
            return as_values(self._metadata.fill, self.dtype, self._to_element)

    def occupied(self) -> tuple[Shape, np.ndarray] | None:
        if math.prod(self._metadata.grid) <= 1 or self._metadata.fill is None or self.dtype.hasobject:
            return None
        present = self.stored.present()
        return None if present is None else (self.chunks, np.array(present, np.int64).reshape(-1, len(self.chunks)))

    def encoded(self) -> EncodedChunks | None:
        is_as_stored = not self.dtype.hasobject and self._metadata.stored == stored_dtype(self.dtype)
        is_as_stored = is_as_stored and not self._metadata.is_fortran
        return self if is_as_stored and self.codecs != [serializer_for(self._metadata.stored)] else None

    def fetch(self, coords: np.ndarray) -> Sequence[Buffer | None]:
        positions = list(map(tuple, coords.tolist()))
        found = self.stored.place.read_many(list(map(self.stored.key, positions)))
        return [None if data is None else self._peeled(at, data) for at, data in zip(positions, found, strict=True)]

    def _peeled(self, coords: Shape, data: Buffer) -> Buffer | None:
        stages = self.codecs[1:]
        with self.stored.naming(coords):
            if self.kept is None:
                self.stored.pipeline.decode(data)  # nothing else tells that it is whole
                return data
            data = self.stored.pipeline.unwrap(data, len(stages))
        is_wrapped = self.kept.is_wrapped
        return data if looks_whole(data, stages, grid.nbytes(self.chunks, self.dtype), is_wrapped=is_wrapped) else None


class DiagonalSource(ArraySource):
    """Rows that hdmf-zarr 0.10 and older spread out: cell ``[i, j]`` has field ``j`` of row ``i`` in all its fields."""

    def __init__(self, source: Zarr2Array) -> None:
        self._source, self.location = source, source.location

    def read(self, region: Region) -> np.ndarray:
        fields = fields_of(self._source.dtype)
        cells = self._source.read((*region, slice(0, len(fields))))
        rows = np.empty(len(cells), self._source.dtype)
        for position, (name, _) in enumerate(fields):
            rows[name] = cells[name][:, position]
        return rows


# NWB has these with one axis only, so a second can only be the writer's fault.
_MASKS = ("pixel_mask", "voxel_mask")


def array_node(stored: Zarr2Chunks, attributes: dict[str, Any], link_sources: LinkSources) -> ArrayNode:
    """A node without attributes. ``attributes`` are those in ``.zattrs``."""
    metadata, declared = stored.metadata, attributes.get(DTYPE)
    dtype = element_type(metadata.stored, stored.pipeline, declared, cache(lambda: _first_element(stored)))
    source, shape = Zarr2Array(stored, dtype, link_sources.element), metadata.shape
    if shape == (1,) and declared == "scalar":
        return ArrayNode((), dtype, ScalarSource(source, shape))
    if dtype.names and shape[1:] == (len(dtype.names),) and paths.split(stored.path)[1] in _MASKS:
        return ArrayNode(shape[:1], dtype, DiagonalSource(source), layout=Layout(chunks=metadata.chunks[:1]))
    has_fill = metadata.fill is not None and not dtype.hasobject and kind_of(dtype) is not Kind.OPAQUE
    layout = Layout(
        chunks=metadata.chunks,
        compressors=source.kept.core if source.kept else None,
        fill=source.fill[()] if has_fill and not metadata.stored.hasobject else None,
    )
    return ArrayNode(shape, dtype, source, layout=layout, labels=labels_in(attributes, shape))


def _first_element(stored: Zarr2Chunks) -> Any:
    # A pickle that is refused is refused again, by name, when the array is read.
    with suppress(UnsafePickleCodecError):
        if 0 not in stored.metadata.shape and (chunk := stored.read((0,) * len(stored.metadata.shape))) is not None:
            return chunk.flat[0]
    return None
