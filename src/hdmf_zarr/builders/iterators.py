"""Filling arrays from chunk iterators, which may be read in several processes."""

import multiprocessing
import pickle
import time
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from hdmf.data_utils import AbstractDataChunkIterator, DataChunkIterator, GenericDataChunkIterator
from threadpoolctl import threadpool_limits

from hdmf_zarr.arrays.lazy_array import HDMFZarrArray
from hdmf_zarr.chunks.selection import parse_selection
from hdmf_zarr.edit.editor import Editor
from hdmf_zarr.errors import HdmfZarrWarning, UnsupportedDataError
from hdmf_zarr.model.casting import as_values
from hdmf_zarr.workarounds.hdmf import read_buffer


@dataclass(frozen=True)
class Streaming:
    #: Finish each iterator before the next, and not take turns.
    one_by_one: bool = True
    processes: int = 1
    threads_per_process: int | None = None
    start_method: str | None = None
    #: Commit as the blocks come, at most once in so many seconds.
    flush_every: float | None = None


def pickle_for_workers(iterator: AbstractDataChunkIterator, path: str) -> bytes | None:
    if not isinstance(iterator, GenericDataChunkIterator):
        return None
    try:
        return pickle.dumps(iterator)
    except Exception as error:
        message = f"{path} is written by one process, because its iterator cannot be pickled: {error}"
        warnings.warn(message, HdmfZarrWarning, stacklevel=2)
        return None


def read_in_processes(
    iterator: GenericDataChunkIterator, pickled: bytes, streaming: Streaming
) -> Iterator[tuple[Any, Any]]:
    """Workers only produce values. This process alone writes, so buffers need not line up with chunks."""
    context = multiprocessing.get_context(streaming.start_method)
    with ProcessPoolExecutor(
        streaming.processes, context, _start_worker, (pickled, streaming.threads_per_process)
    ) as pool:
        running: deque[tuple[Any, Future[Any]]] = deque()
        for key in iterator.buffer_selection_generator:
            running.append((key, pool.submit(_produce, key)))
            if len(running) > streaming.processes:
                yield _finished(iterator, *running.popleft())
        while running:
            yield _finished(iterator, *running.popleft())


def _finished(iterator: GenericDataChunkIterator, key: Any, result: Future[Any]) -> tuple[Any, Any]:
    data = result.result()
    if iterator.display_progress:
        iterator.progress_bar.update(1)
    return key, data


_worker_iterator: Any = None


def _start_worker(pickled: bytes, threads: int | None) -> None:
    global _worker_iterator
    _worker_iterator = pickle.loads(pickled)
    if threads is not None:
        threadpool_limits(threads)


def _produce(key: Any) -> Any:
    return read_buffer(_worker_iterator, key)


#: An array, an index into it, and the values for that index. ``None`` for values ends the array.
Block = tuple[HDMFZarrArray, Any, Any]


def fill_arrays(pairs: Sequence[tuple[HDMFZarrArray, AbstractDataChunkIterator]], streaming: Streaming) -> None:
    streams = [_blocks(array, iterator, streaming) for array, iterator in pairs]
    blocks = (block for stream in streams for block in stream) if streaming.one_by_one else _in_turn(streams)
    store = _store if streaming.flush_every is None else _Live([array for array, _ in pairs], streaming.flush_every)
    with ThreadPoolExecutor(1) as writer:
        writing: Future[None] | None = None
        for array, key, data in blocks:
            # An iterator may fill the same buffer again while this one is being written.
            values = np.array(data) if isinstance(data, np.ndarray) else data
            if writing:
                writing.result()
            writing = writer.submit(store, array, key, values)
        if writing:
            writing.result()


class _Live:
    """Stores blocks, and commits when that is due. An array has no more rows than have come, until it ends.

    Rows that come in several blocks, such as some channels at a time, hold a commit back until the last of those.
    """

    def __init__(self, arrays: list[HDMFZarrArray], seconds: float) -> None:
        self._seconds, self._due = seconds, time.monotonic() + seconds
        self._rows = {array.name: len(array) for array in arrays if array.shape}
        self._waiting = [array for array in arrays if array.shape]
        self._in_mid_row: set[str] = set()

    def __call__(self, array: HDMFZarrArray, key: Any, data: Any) -> None:
        while self._waiting:
            self._waiting.pop().resize(0, axis=0)
        key = key if isinstance(key, tuple) else () if key is None else (key,)
        # The end of an array, or a block that spans all its rows, such as one channel.
        is_full_length = not key or (isinstance(key[0], slice) and key[0].stop is None)
        if is_full_length and array.shape and len(array) < self._rows[array.name]:
            array.resize(self._rows[array.name], axis=0)
        _store(array, key, data)
        across = zip(key[1:], array.shape[1:], strict=False)
        if any(_end(index, length) < length for index, length in across):
            self._in_mid_row.add(array.name)
        else:
            self._in_mid_row.discard(array.name)
        editor: Editor = array.snapshot.editor()
        if time.monotonic() >= self._due and not self._in_mid_row and editor.commit_live(if_whole=True):
            self._due = time.monotonic() + self._seconds


def _in_turn(streams: list[Iterator[Block]]) -> Iterator[Block]:
    waiting = deque(streams)
    while waiting:
        stream = waiting.popleft()
        if (block := next(stream, None)) is not None:
            yield block
            waiting.append(stream)


def _blocks(array: HDMFZarrArray, iterator: AbstractDataChunkIterator, streaming: Streaming) -> Iterator[Block]:
    if streaming.processes > 1 and (pickled := pickle_for_workers(iterator, array.name)):
        chunks = read_in_processes(iterator, pickled, streaming)
    else:
        chunks = ((chunk.selection, chunk.data) for chunk in iterator)
    for key, data in unless_used_up(chunks, iterator, array):
        if data is not None:
            yield array, key, data
    yield array, None, None


def unless_used_up(chunks: Iterator[Any], iterator: AbstractDataChunkIterator, array: Any) -> Iterator[Any]:
    """An iterator's chunks for ``array``. To give none is an error if it has given them before."""
    is_due = array.size > 0 and isinstance(iterator, GenericDataChunkIterator)
    if isinstance(iterator, DataChunkIterator) and iterator.data is not None:
        # A new one has read at most one chunk ahead. Its data may be a generator that something else has used up.
        is_due = iterator.chunk_index > 1 or (array.size > 0 and isinstance(iterator.data, Iterator))
    for chunk in chunks:
        is_due = False
        yield chunk
    if is_due:
        raise UnsupportedDataError(
            f"cannot store {array.name}: its iterator is used up; an iterator is written only once"
        )


def _store(array: HDMFZarrArray, key: Any, data: Any) -> None:
    editor: Editor = array.snapshot.editor()
    stored = editor.buffer(array.name)
    if data is None:
        return stored.flush()
    try:
        values = as_values(data, array.dtype, str)
        key = key if isinstance(key, tuple) else () if key is None else (key,)
        ends = [_end(index, length) for index, length in zip(key, array.shape, strict=False)]
        shape = tuple(map(max, array.shape, [*ends, *array.shape[len(ends) :]]))
        with editor.changing():
            if shape != array.shape:
                stored.grow(shape)
            selection = parse_selection(key, shape)
            if values.size != np.prod(selection.shape) or values.squeeze().shape != tuple(
                n for n in selection.shape if n != 1
            ):
                values = np.broadcast_to(values, selection.shape)
            stored.write(selection, values.reshape(selection.buffer_shape))
    except (ValueError, IndexError) as error:
        raise UnsupportedDataError(f"cannot store a chunk from the iterator of {array.name}: {error}") from error


def _end(index: Any, length: int) -> int:
    """How long an axis must be to take this index."""
    if isinstance(index, slice):
        return length if index.stop is None else int(index.stop)
    positions = np.asarray(index)
    return int(positions.max()) + 1 if positions.dtype.kind in "iu" and positions.size else length
