"""Running a conversion's tasks on Dask. Only their descriptions travel: workers read and write storage themselves."""

import itertools
import os
import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from hdmf_zarr.errors import DestinationError, StorageError
from hdmf_zarr.formats.zarr3.journal import UNFINISHED
from hdmf_zarr.model.grid import MIB
from hdmf_zarr.model.nodes import Buffer
from hdmf_zarr.places.place import Place, Prefixed
from hdmf_zarr.places.urls import is_url
from hdmf_zarr.plan.executors import Executor, reads_remotely, threads
from hdmf_zarr.plan.tasks import Objects, Receipt, Task, batch, total_bytes

Item = TypeVar("Item")

MIN_TASK_BYTES = MIB
MAX_TASK_BYTES = 256 * MIB
_TASK_OBJECTS = 512
_TASKS_PER_THREAD = 4
# A cluster may still be starting, and one that adapts grows only for tasks that it can see.
_MIN_THREADS = 4
_MAX_WHOLE_FILE_BYTES = 64 << 30


class _WorkersDied(StorageError):
    pass


class _Call:
    """A call that stays pickled until a worker makes it, so the scheduler opens no file and logs no credential."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._pickled = pickle.dumps((function, arguments), pickle.HIGHEST_PROTOCOL)

    def __call__(self) -> Any:
        function, arguments = pickle.loads(self._pickled)
        return function(*arguments)


class Cluster:
    def __init__(self, client: Any) -> None:
        if not all(hasattr(client, name) for name in ("submit", "nthreads")):
            raise TypeError(f"client must be a dask.distributed.Client, not a {type(client).__name__}")
        if getattr(client, "asynchronous", False):
            raise TypeError("client must not be asynchronous")
        self._client = client

    def executor(self, jobs: int | None) -> Executor:
        return partial(self._execute, jobs)

    def largest_whole_file(self, total: int) -> int:
        """The size up to which a file of a batch of ``total`` bytes is best left to one worker."""
        return min(_MAX_WHOLE_FILE_BYTES, max(MAX_TASK_BYTES, total // (2 * self._threads())))

    def has_idle_threads(self, tasks: int) -> bool:
        return tasks < self._threads()

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        result = _result_or_error(self._submit(_Call(function, *arguments)))
        if isinstance(result, Exception):
            raise result
        return result

    def map(self, function: Callable[..., Any], items: Iterable[Item], *arguments: Any) -> Iterator[tuple[Item, Any]]:
        """Each item with its result or its error, as they finish."""
        suspects = []
        for item, result in self._as_finished(function, items, *arguments):
            if isinstance(result, _WorkersDied):
                suspects.append(item)
            else:
                yield item, result
        # Dask blames a worker's death on the tasks that only waited there too. Alone, each answers for itself.
        for item in suspects:
            yield from self._as_finished(function, [item], *arguments)

    def _as_finished(
        self, function: Callable[..., Any], items: Iterable[Item], *arguments: Any
    ) -> Iterator[tuple[Item, Any]]:
        """Only a few items per thread are with the scheduler."""
        from distributed import as_completed

        running: dict[Any, Item] = {}
        remaining, finished = iter(items), as_completed(loop=self._client.loop)
        try:
            for turn in itertools.count():
                if turn % 16 == 0:
                    room = _TASKS_PER_THREAD * self._threads()
                for item in itertools.islice(remaining, max(0, room - len(running))):
                    future = self._submit(_Call(function, item, *arguments))
                    running[future] = item
                    finished.add(future)
                if not running:
                    return
                future = next(finished)
                yield running.pop(future), _result_or_error(future)
        finally:
            if running:
                with suppress(Exception):
                    self._client.cancel(list(running))

    def _submit(self, call: _Call) -> Any:
        return self._client.submit(_Call.__call__, call, key=f"hdmf-zarr-{uuid.uuid4().hex}")

    def _threads(self) -> int:
        return max(_MIN_THREADS, sum(self._client.nthreads().values()))

    def _execute(
        self, jobs: int | None, objects: Objects, place: Place, on_done: Callable[[Task], None]
    ) -> list[Receipt]:
        if not place.traits.is_shared:
            raise DestinationError(f"workers cannot write to {place.location}; give a shared folder or a URL")
        total = total_bytes(objects)
        size = min(MAX_TASK_BYTES, max(MIN_TASK_BYTES, total // (_TASKS_PER_THREAD * self._threads())))
        receipts: list[Receipt] = []
        errors: list[BaseException] = []
        tasks = (task.narrowed() for task in batch(objects, size, _TASK_OBJECTS))
        # After an error, the tasks under way are let finish, so that none writes to a store that is being removed.
        unsent = itertools.takewhile(lambda _: not errors, tasks)
        token = bytes(place.read(UNFINISHED) or b"")
        for task, result in self._as_finished(run_task, unsent, place, token, jobs):
            if isinstance(result, BaseException):
                errors.append(result)
            else:
                receipts += result
                on_done(task)
        if errors:
            raise errors[0]
        return receipts


def _result_or_error(future: Any) -> Any:
    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker:
        return _WorkersDied("every worker that took up this work died; see the workers' logs and memory limits")
    except Exception as error:
        if future.status == "error":
            return error
        raise StorageError(f"the Dask scheduler dropped the work ({type(error).__name__}); resume to go on") from error


def run_task(task: Task, place: Place, token: bytes, jobs: int | None) -> list[Receipt]:
    _check_marker(place, token)
    is_waiting = place.traits.is_remote or any(reads_remotely(job) for job, _ in task.objects)
    # Dask has a thread per core already, so more only help while others wait for the network.
    return threads(jobs or (None if is_waiting else 1))(task.objects, _SharedStage(place, token), lambda done: None)


def _check_marker(place: Place, token: bytes) -> None:
    if (found := place.read(UNFINISHED)) is None or bytes(found) != token:
        raise _unshared(place.location)


def unshared_error(destination: str) -> Exception | None:
    """What to say if a worker has written this to a disk of its own."""
    return None if is_url(destination) or os.path.exists(destination) else _unshared(destination)


def _unshared(location: str) -> Exception:
    return DestinationError(
        f"the workers do not see the same {location} as this process; use a shared disk or a bucket"
    )


class _SharedStage(Prefixed):
    """A worker that was cancelled or given up for dead may still run.

    So it never cuts short what another has written, and ends an object only if the store is the one it was made for.
    """

    def __init__(self, place: Place, token: bytes) -> None:
        super().__init__(place, "")
        self._token = token

    def write(self, key: str, parts: Iterable[Buffer]) -> None:
        def checked() -> Iterator[Buffer]:
            yield from parts
            _check_marker(self.base, self._token)

        self.base.publish(key, checked())
