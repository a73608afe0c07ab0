"""``ZarrIODataChunkIteratorQueue``: arrays that wait to be filled from chunk iterators."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from threadpoolctl import threadpool_limits

from hdmf_zarr import arguments
from hdmf_zarr.arrays.lazy import HDMFZarrArray
from hdmf_zarr.write.iterators import fill_arrays

_worker: dict[str, Any] = {}


def _fill_through_zarr(array: Any, iterator: Any) -> None:
    for chunk in iterator:
        if chunk.data is not None:
            needed = chunk.get_min_bounds()
            shape = (*map(max, array.shape, needed), *array.shape[len(needed) :])
            if shape != array.shape:
                array.resize(shape)
            array[chunk.selection] = chunk.data


class ZarrIODataChunkIteratorQueue(deque[tuple[Any, Any]]):
    """Pairs of an array, ours or zarr's own, and the iterator that fills it. Arrays grow as needed."""

    def __init__(
        self,
        number_of_jobs: int = 1,
        max_threads_per_process: int | None = None,
        multiprocessing_context: str | None = None,
    ) -> None:
        super().__init__()
        self.number_of_jobs = number_of_jobs
        self.max_threads_per_process = max_threads_per_process
        self.multiprocessing_context = multiprocessing_context

    def append(self, dataset: Any, data: Any) -> None:  # type: ignore[override]
        super().append((dataset, data))

    def exhaust_queue(self) -> None:
        """Fill the arrays and empty the queue. Extra jobs apply to the arrays of a ``ZarrIO`` only."""
        streaming = arguments.streaming_from(vars(self) | {"exhaust_dci": False})
        pairs = list(self)
        self.clear()
        fill_arrays([pair for pair in pairs if isinstance(pair[0], HDMFZarrArray)], streaming)
        for array, iterator in pairs:
            if not isinstance(array, HDMFZarrArray):
                _fill_through_zarr(array, iterator)

    @staticmethod
    def initializer_wrapper(
        operation_to_run: Callable[..., Any],
        process_initialization: Callable[..., dict[str, Any]],
        initialization_arguments: Iterable[Any],
        max_threads_per_process: int | None = None,
    ) -> None:
        """Prepare a worker process of the caller's own pool for ``function_wrapper``."""
        with threadpool_limits(max_threads_per_process):
            context = process_initialization(*initialization_arguments)
        context["max_threads_per_process"] = max_threads_per_process
        _worker.update(operation=operation_to_run, context=context)

    @staticmethod
    def function_wrapper(args: tuple[Any, ...]) -> Any:
        """Call the worker's operation with its context and ``args``, under its limit on threads."""
        with threadpool_limits(_worker["context"]["max_threads_per_process"]):
            return _worker["operation"](_worker["context"], *args)
