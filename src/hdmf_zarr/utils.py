"""hdmf-zarr's helper classes, under the names that programs import."""

import json
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import zarr
from hdmf.spec import SpecReader, SpecWriter
from hdmf.utils import docval
from threadpoolctl import threadpool_limits

from hdmf_zarr.arrays.lazy_array import HDMFZarrArray
from hdmf_zarr.arrays.store import get_store_path
from hdmf_zarr.builders import arguments
from hdmf_zarr.builders.arguments import argument
from hdmf_zarr.builders.dataio import ZarrDataIO
from hdmf_zarr.builders.iterators import fill_arrays
from hdmf_zarr.builders.specs import spec_text

__all__ = [
    "HDMFZarrArray",
    "ZarrDataIO",
    "ZarrIODataChunkIteratorQueue",
    "ZarrReference",
    "ZarrSpecReader",
    "ZarrSpecWriter",
    "get_store_path",
]


def _entry(key: str) -> Any:
    return property(lambda self: self.get(key), lambda self, value: self.__setitem__(key, value))


class ZarrReference(dict[str, Any]):
    """A dict of ``source`` and ``path``, which are also attributes. ``ZarrIO.resolve_ref`` follows it."""

    @docval(
        argument("source", str, "the target's store, relative to the one that holds the reference", None),
        argument("path", str, "the target's path in that store", None),
        argument("object_id", str, "from hdmf-zarr 0.13: the target's object ID", None),
        argument("source_object_id", str, "from hdmf-zarr 0.13: the object ID of the target's root", None),
    )
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(source=kwargs.pop("source"), path=kwargs.pop("path"))
        self.update({key: value for key, value in kwargs.items() if value is not None})

    source = _entry("source")
    path = _entry("path")
    object_id = _entry("object_id")
    source_object_id = _entry("source_object_id")


class ZarrSpecWriter(SpecWriter):
    """Writes each document as one JSON text in a scalar array."""

    @docval(argument("group", zarr.Group, "the group to write into"))
    def __init__(self, **kwargs: Any) -> None:
        self._group = kwargs["group"]

    @staticmethod
    def stringify(spec: Any) -> str:
        return spec_text(spec)

    def write_spec(self, spec: Any, path: str) -> Any:
        text = self.stringify(spec)
        array = self._group.create_array(path, shape=(), dtype=str, overwrite=True)
        array[()] = text
        return array

    def write_namespace(self, namespace: Any, path: str) -> Any:
        return self.write_spec({"namespaces": [namespace]}, path)


class ZarrSpecReader(SpecReader):
    """Reads what ``ZarrSpecWriter`` writes."""

    @docval(argument("group", zarr.Group, "the group to read from"))
    def __init__(self, **kwargs: Any) -> None:
        self._group = kwargs["group"]
        super().__init__(source=f"{get_store_path(self._group.store)}:{self._group.name}")

    def read_spec(self, spec_path: str) -> Any:
        return json.loads(np.asarray(self._group[spec_path][...]).item())

    def read_namespace(self, ns_path: str) -> Any:
        return self.read_spec(ns_path)["namespaces"]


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
