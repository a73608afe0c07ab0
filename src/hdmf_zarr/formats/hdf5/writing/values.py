"""Filling datasets a slab at a time, so that memory does not depend on their size."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import h5py
import numpy as np

from hdmf_zarr.formats.hdf5.filters import filters_of
from hdmf_zarr.formats.hdf5.writing.deflate import Deflate, unwrapper
from hdmf_zarr.formats.hdf5.writing.elements import ElementWriter, Targets
from hdmf_zarr.formats.zarr3.copying import copy_chunks
from hdmf_zarr.model import grid
from hdmf_zarr.model.grid import MIB, Region, Shape
from hdmf_zarr.model.nodes import ArrayNode, Buffer
from hdmf_zarr.model.occupancy import occupied_blocks
from hdmf_zarr.runtime.threads import run_parallel
from hdmf_zarr.workarounds.h5py import HDF5_LOCK

_SLAB_BYTES = 4 * MIB
# Text and references take many times their nominal size while they are Python objects.
_OBJECT_SLAB_BYTES = MIB
_MAX_SLAB_BYTES = 64 * MIB
_MAX_SLAB_CHUNKS = 8192
# Reading one such chunk by itself costs about as much as reading this many together.
_LONE_READ_COST = 8
_DEFLATE, _SHUFFLE = h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE


def fill_dataset(
    dataset_id: Any, path: str, node: ArrayNode, targets: Targets, jobs: int | None, on_done: Callable[[int], None]
) -> None:
    """Write a node's values. ``on_done`` is told each number of bytes that has been dealt with."""
    properties = dataset_id.get_create_plist()
    chunks = properties.get_chunk() if properties.get_layout() == h5py.h5d.CHUNKED else None
    filters = filters_of(properties)
    codes = [item.code for item in filters]
    write: Callable[[Region], None]
    fill = None if node.dtype.hasobject else _fill_value(properties, node.dtype)
    if chunks and fill is not None and codes in ([], [_DEFLATE], [_SHUFFLE, _DEFLATE]):
        deflate = Deflate(filters[-1].options[0], len(codes) == 2) if codes else None
        write = _ChunkWriter(dataset_id, path, node, chunks, fill, deflate).write
        jobs = jobs if grid.nbytes(chunks, node.dtype) >= grid.SMALL_WRITTEN_CHUNK_BYTES else 1
    else:
        write, jobs = _LibraryWriter(dataset_id, node, targets).write, 1

    def run(region: Region) -> None:
        write(region)
        on_done(grid.nbytes(grid.region_shape(region), node.dtype))

    slab = _slab_shape(node, chunks)
    is_several = math.prod(grid.grid_shape(node.shape, slab)) > 1
    run_parallel(run, _slabs(node, slab, fill if chunks else None), jobs if is_several else 1)


def _fill_value(properties: Any, dtype: np.dtype) -> np.ndarray:
    fill = np.zeros(1, dtype)
    if properties.fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED:
        properties.get_fill_value(fill)
    return fill.reshape(())


def _slab_shape(node: ArrayNode, chunks: Shape | None) -> Shape:
    """Whole chunks of the dataset, and enough of them that no chunk of the source is decoded many times."""
    unit = chunks or node.layout.chunks or grid.choose_chunks(node.shape, node.dtype)
    spans = grid.grid_shape(tuple(map(min, node.layout.chunks or unit, node.shape)), unit)
    wider = tuple(step * count for step, count in zip(unit, spans, strict=True))
    budget = _OBJECT_SLAB_BYTES if node.dtype.hasobject else _SLAB_BYTES
    budget = min(budget, _MAX_SLAB_CHUNKS * grid.nbytes(unit, node.dtype))
    fits = grid.nbytes(wider, node.dtype) <= max(_MAX_SLAB_BYTES, 2 * grid.nbytes(node.layout.chunks or (), node.dtype))
    return grid.scan_shape(node.shape, node.dtype, wider if fits else unit, budget)


def _slabs(node: ArrayNode, slab: Shape, fill: np.ndarray | None) -> Iterator[Region]:
    numbers = None if fill is None else occupied_blocks(node, slab, fill)
    if numbers is None:
        return grid.blocks(node.shape, slab)
    coords = grid.unflatten(numbers, grid.grid_shape(node.shape, slab))
    return (grid.block_region(position, slab, node.shape) for position in coords.tolist())


class _LibraryWriter:
    """Through HDF5's own conversions and filters, which take anything but work on one thread at a time."""

    def __init__(self, dataset_id: Any, node: ArrayNode, targets: Targets) -> None:
        assert node.source is not None
        self._dataset_id, self._source, self._elements = dataset_id, node.source, ElementWriter(node.dtype, targets)

    def write(self, region: Region) -> None:
        values, shape = self._elements.encode(self._source.read(region)), grid.region_shape(region)
        space = self._dataset_id.get_space()
        if region:
            space.select_hyperslab(tuple(axis.start for axis in region), shape)
        self._dataset_id.write(h5py.h5s.create_simple(shape), space, values, mtype=self._elements.memory_type)


class _ChunkWriter:
    """Makes each chunk's bytes itself, outside h5py's lock, and from the source's own where it can."""

    def __init__(
        self, dataset_id: Any, path: str, node: ArrayNode, chunks: Shape, fill: np.ndarray, deflate: Deflate | None
    ) -> None:
        assert node.source is not None
        self._dataset_id, self._path, self._node, self._source = dataset_id, path, node, node.source
        self._chunks, self._fill, self._deflate = chunks, fill, deflate
        encoded, self._unwrap = node.source.encoded(), None
        if deflate and encoded and encoded.chunks == chunks:
            self._unwrap = unwrapper(encoded.codecs, node.dtype, grid.nbytes(chunks, node.dtype), deflate)

    def write(self, region: Region) -> None:
        coords = grid.position_array(grid.covering(region, self._chunks))
        copied = copy_chunks(self._source, self._path, self._node.shape, coords, self._unwrap)
        corners = (coords * self._chunks).tolist()
        rows = [row for row, data in enumerate(copied) if data is None]
        afresh = self._afresh(region, coords, rows)
        for corner, data in zip(corners, copied, strict=True):
            if data is not None or (data := next(afresh)) is not None:
                with HDF5_LOCK:
                    self._dataset_id.write_direct_chunk(tuple(corner), data)

    def _afresh(self, region: Region, coords: np.ndarray, rows: list[int]) -> Iterator[Buffer | None]:
        """The chunks at these ``rows`` of ``coords``, made from their values."""
        is_small = grid.nbytes(self._chunks, self._node.dtype) < grid.SMALL_WRITTEN_CHUNK_BYTES
        if is_small and len(rows) * _LONE_READ_COST >= len(coords):
            yield from self._encode(self._tiles(self._source.read(region))[rows])
            return
        values = self._source.read(region) if len(rows) == len(coords) else None
        for position in coords[rows].tolist():
            extent = grid.block_region(position, self._chunks, self._node.shape)
            part = self._source.read(extent) if values is None else values[grid.relative(extent, region)]
            yield from self._encode(self._tiles(part))

    def _tiles(self, values: np.ndarray) -> np.ndarray:
        """Values that start at a chunk's corner as one row for each chunk, with the fill value beyond their edge."""
        counts = grid.grid_shape(values.shape, self._chunks)
        shape = tuple(count * step for count, step in zip(counts, self._chunks, strict=True))
        if shape != values.shape:
            padded = np.full(shape, self._fill, self._node.dtype)
            padded[grid.whole(values.shape)] = values
            values = padded
        cut = values.reshape([length for pair in zip(counts, self._chunks, strict=True) for length in pair])
        tiles = cut.transpose(*range(0, cut.ndim, 2), *range(1, cut.ndim, 2))
        return np.ascontiguousarray(tiles, self._node.dtype).reshape(math.prod(counts), -1)

    def _encode(self, tiles: np.ndarray) -> Iterator[Buffer | None]:
        """``None`` for a chunk of nothing but the fill value, which HDF5 need not store."""
        data, size = tiles.view(np.uint8), tiles.itemsize
        # It starts with the fill value, and each element equals the one before.
        is_fill = (data[:, :size] == np.frombuffer(self._fill.tobytes(), np.uint8)).all(axis=1)
        if is_fill.any():
            is_fill &= (data[:, size:] == data[:, :-size]).all(axis=1)
        for tile, raw, is_absent in zip(tiles, data, is_fill.tolist(), strict=True):
            yield None if is_absent else self._deflate.compress(tile) if self._deflate else raw
