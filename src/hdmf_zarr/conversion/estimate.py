"""A dry run: the size and the time that a conversion would take, from encoding samples in memory."""

import io
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import h5py
import numpy as np

from hdmf_zarr.codecs.chain import without_checksums
from hdmf_zarr.conversion.report import PlannedArray
from hdmf_zarr.conversion.sampling import Measure, extrapolate, sample_block
from hdmf_zarr.formats.hdf5.filters import as_codecs, filters_of
from hdmf_zarr.formats.hdf5.writing.deflate import Deflate, unwrapper
from hdmf_zarr.formats.hdf5.writing.layout import Choices, dataset_keywords
from hdmf_zarr.formats.hdf5.writing.tree import TreeWriter
from hdmf_zarr.formats.layout_words import codec_names
from hdmf_zarr.formats.zarr3.copying import chunk_copier
from hdmf_zarr.formats.zarr3.documents import encode_document, encode_root, is_group, rename_dimensions
from hdmf_zarr.formats.zarr3.first_reads import size_of_copies
from hdmf_zarr.formats.zarr3.shards import ShardFormat
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.dtypes import type_name
from hdmf_zarr.model.grid import MIB, Shape
from hdmf_zarr.model.nodes import ArrayNode, Tree, arrays_of, tree_bytes
from hdmf_zarr.model.occupancy import occupied_blocks
from hdmf_zarr.places.place import Traits
from hdmf_zarr.plan.planner import Plan
from hdmf_zarr.plan.tasks import ArrayPlan, Receipt, object_bytes
from hdmf_zarr.runtime.threads import default_jobs, usable_cores

#: An array is listed from this many bytes of values, or from this part of its file.
_LARGE_BYTES, _LARGE_SHARE = MIB, 0.05
# Writing cannot be timed without writing, so these stand in: bytes a second, and seconds for a key.
_DISK, _NETWORK = (1.5e9, 1e-4), (1e8, 3e-2)
_ZIP_RECORD_BYTES, _HDF5_INDEX_ENTRY_BYTES = 76, 24
_ANY_CHECKSUM = 0x9E3779B1


@dataclass
class Estimate:
    nbytes: float = 0
    seconds: float = 0
    arrays: list[PlannedArray] = field(default_factory=list)
    #: What was done until then is done in earnest too, and counts in full.
    started: float = field(default_factory=time.perf_counter)

    def add_writing(self, keys: int, traits: Traits) -> None:
        speed, latency = _NETWORK if traits.is_remote else _DISK
        self.seconds += self.nbytes / speed + keys * latency / traits.jobs


def estimate_store(plan: Plan, traits: Traits, jobs: int | None, *, is_zipped: bool) -> Estimate:
    total = sum(grid.nbytes(array.metadata.shape, array.metadata.dtype) for array in plan.arrays)
    estimate, sizes = Estimate(), {}
    for array in plan.arrays:
        metadata = array.metadata
        size = grid.nbytes(metadata.shape, metadata.dtype)
        found = _measure(array, size / max(1, total))
        count = metadata.record.count if metadata.record else 0
        sizes[array.path] = stored = round(
            found.nbytes + count * (metadata.sharding.tail_size if metadata.sharding else 0)
        )
        estimate.nbytes += stored
        estimate.seconds += found.seconds / _threads(metadata.chunks, metadata.stored, count, jobs)
        if _is_large(size, total):
            estimate.arrays.append(
                PlannedArray(
                    array.path,
                    list(metadata.shape),
                    type_name(metadata.dtype),
                    list(metadata.chunks),
                    list(metadata.object_shape) if metadata.sharding else None,
                    codec_names(metadata.codecs),
                    "copied" if _is_copied(array) else "recoded",
                    size,
                    stored,
                )
            )
    started = time.perf_counter()
    keys = [array.key(coords) for array, coords in plan.objects()]
    documents = plan.documents_after(Receipt(key, 0, _ANY_CHECKSUM) for key in keys)
    documents |= rename_dimensions(documents, [path for path in documents if is_group(documents[path])])
    estimate.nbytes += sum(len(encode_document(documents[path])) for path in documents.keys() - {paths.ROOT})
    estimate.nbytes += len(encode_root(documents, consolidate=True)) + size_of_copies(documents, sizes)
    estimate.seconds += time.perf_counter() - started
    keys += map(paths.metadata_key, documents)
    estimate.add_writing(len(keys), traits)
    if is_zipped:
        estimate.nbytes += sum(_ZIP_RECORD_BYTES + 2 * len(key.encode()) for key in keys)
        estimate.add_writing(len(keys), traits)
    return estimate


def _is_copied(array: ArrayPlan) -> bool:
    """Chunks that are not compressed yet take the same route, and are compressed on the way."""
    encoded = array.source.encoded()
    if encoded is None or chunk_copier(array.source, array.metadata) is None:
        return False
    return len(without_checksums(array.metadata.codecs)) <= len(without_checksums(encoded.codecs))


def _is_large(size: int, total: int) -> bool:
    return size >= min(_LARGE_BYTES, _LARGE_SHARE * total)


def _threads(chunks: Shape, dtype: np.dtype, pieces: int, jobs: int | None) -> int:
    is_light = dtype.hasobject or grid.nbytes(chunks, dtype) < grid.SMALL_WRITTEN_CHUNK_BYTES
    return 1 if is_light else max(1, min(jobs or default_jobs(), usable_cores(), pieces))


class _Blocks:
    """Those of an array that hold data. ``occupied`` numbers the chunks that do, where not all do."""

    def __init__(self, shape: Shape, chunks: Shape, block: Shape, occupied: np.ndarray | None) -> None:
        self._shape, self._block, self._grid = shape, block, grid.grid_shape(shape, block)
        self._numbers: np.ndarray | None = None
        self.count, self.weight = math.prod(self._grid), math.prod(shape)
        if occupied is not None:
            coords = grid.unflatten(occupied, grid.grid_shape(shape, chunks)) // grid.grid_shape(block, chunks)
            self._numbers, self._counts = np.unique(grid.flatten(coords, self._grid), return_counts=True)
            self.count, self.weight = len(self._numbers), len(occupied)

    def at(self, index: int) -> tuple[Shape, grid.Region, int]:
        """A block's position, its region and its weight."""
        number = index if self._numbers is None else self._numbers[index]
        coords = tuple(grid.unflatten(np.array([number]), self._grid)[0].tolist())
        region = grid.block_region(coords, self._block, self._shape)
        weight = math.prod(grid.region_shape(region)) if self._numbers is None else int(self._counts[index])
        return coords, region, weight


def _measure(array: ArrayPlan, share: float) -> Measure:
    """Of its chunks, without the indexes of shards."""
    metadata, encoded = array.metadata, array.source.encoded()
    block = sample_block(metadata.object_shape, metadata.chunks, metadata.stored)
    sharding = None if block == metadata.chunks else ShardFormat(grid.grid_shape(block, metadata.chunks))
    trial = replace(array, metadata=replace(metadata, sharding=sharding, record=None))
    blocks = _Blocks(metadata.shape, metadata.chunks, block, array.occupied)
    if not blocks.count:
        return Measure(0, 0)
    # What is copied takes much what it does now, however unevenly that is spread.
    now = array.source.storage() if blocks.count > 2 and _is_copied(array) else None
    weight = None if now is None or now.shards else now.nbytes

    def measure(index: int) -> tuple[int, int]:
        coords, region, values = blocks.at(index)
        size = sum(map(len, trial.encode_object(coords) or ())) - (sharding.tail_size if sharding else 0)
        if weight and encoded:
            chunks = encoded.fetch(grid.position_array(grid.covering(region, metadata.chunks)))
            return sum(len(data) for data in chunks if data is not None) or size, size
        return values, size

    found = extrapolate(blocks.count, measure, weight or blocks.weight, share)
    if share < _LARGE_SHARE or array.occupied is not None or blocks.count <= 2:
        return found
    # A task reads more at once than a sample does, and so decodes less of the source twice.
    started, done = time.perf_counter(), 0
    for coords in _some_objects(metadata.object_grid):
        sum(map(len, array.encode_object(coords) or ()))
        if (done := done + object_bytes(array, coords)) >= 16 * MIB * share:
            break
    scale = grid.nbytes(metadata.shape, metadata.dtype) / done
    return found._replace(seconds=(time.perf_counter() - started) * scale)


def _some_objects(counts: Shape) -> Iterator[Shape]:
    """From a third of the way on."""
    return grid.positions((slice(counts[0] // 3, counts[0]), *grid.whole(counts[1:])))


def estimate_hdf5(
    tree: Tree, location: str, choices: Choices, exceptions: dict[str, Choices], jobs: int | None
) -> Estimate:
    """All but the bulk of the numbers is written, to memory."""
    total = tree_bytes(tree)
    bulk = {
        path: node
        for path, node in arrays_of(tree)
        if node.source and node.dtype.kind in "biufc" and grid.nbytes(node.shape, node.dtype) >= MIB // 16
    }
    keywords = {path: dataset_keywords(path, node, exceptions.get(path, choices)) for path, node in bulk.items()}
    content = io.BytesIO()
    rest = tree | {path: replace(node, source=None) for path, node in bulk.items()}
    writer = TreeWriter(rest, location, choices, exceptions)
    with h5py.File(content, "w", **writer.file_keywords) as file:
        writer.write(file, jobs)
    estimate = Estimate(content.getbuffer().nbytes)
    for path, node in bulk.items():
        size = grid.nbytes(node.shape, node.dtype)
        planned, seconds = _plan_dataset(path, node, keywords[path], size / total, jobs)
        estimate.nbytes, estimate.seconds = estimate.nbytes + planned.stored_bytes, estimate.seconds + seconds
        estimate.arrays += [planned] if _is_large(size, total) else []
    estimate.add_writing(1, Traits(is_local=True))
    return estimate


def _plan_dataset(
    path: str, node: ArrayNode, keywords: dict[str, object], share: float, jobs: int | None
) -> tuple[PlannedArray, float]:
    assert node.source is not None
    source, encoded = node.source, node.source.encoded()
    with h5py.File(io.BytesIO(), "w") as scratch:
        model = scratch.create_dataset("model", **keywords)
        filters, chunks = filters_of(model.id.get_create_plist()), model.chunks
        deflate = Deflate(model.compression_opts, model.shuffle) if model.compression == "gzip" else None
        fill = np.asarray(model.fillvalue, node.dtype)
    is_aligned = encoded and deflate and encoded.chunks == chunks
    unwrap = is_aligned and unwrapper(encoded.codecs, node.dtype, grid.nbytes(chunks, node.dtype), deflate)  # type: ignore[union-attr, arg-type]
    unit = chunks or grid.choose_chunks(node.shape, node.dtype)
    occupied = occupied_blocks(node, unit, fill) if chunks else None
    blocks = _Blocks(node.shape, unit, sample_block(node.shape, unit, node.dtype), occupied)

    def measure(index: int) -> tuple[int, int]:
        _, region, weight = blocks.at(index)
        coords = grid.position_array(grid.covering(region, unit))
        entries = len(coords) * (_HDF5_INDEX_ENTRY_BYTES + 8 * len(unit)) if chunks else 0
        if unwrap and encoded:
            copies = [None if data is None else unwrap(data) for data in encoded.fetch(coords)]
            if all(data is not None for data in copies):
                return weight, entries + sum(map(len, copies))  # type: ignore[arg-type]
        values = source.read(region)
        if not chunks:
            return weight, values.nbytes
        with h5py.File(io.BytesIO(), "w") as scratch:
            sample = scratch.create_dataset("a", **keywords | {"shape": values.shape, "maxshape": (None,) * len(unit)})
            for part in grid.blocks(values.shape, unit):
                if (values[part] != fill).any():  # HDF5 is given no other chunks
                    sample[part] = values[part]
            scratch.flush()
            return weight, entries + sample.id.get_storage_size()

    found = extrapolate(blocks.count, measure, blocks.weight, share) if blocks.count else Measure(0, 0)
    planned = PlannedArray(
        path,
        list(node.shape),
        type_name(node.dtype),
        chunks and list(chunks),
        None,
        codec_names(as_codecs(filters, node.dtype) or ()),
        "copied" if unwrap else "recoded",
        grid.nbytes(node.shape, node.dtype),
        round(found.nbytes),
    )
    return planned, found.seconds / _threads(unit, node.dtype, blocks.count, jobs)
