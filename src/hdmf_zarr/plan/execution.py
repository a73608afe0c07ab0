"""Carrying out a plan in a session."""

import threading
import unicodedata
from collections.abc import Callable, Iterable

from hdmf_zarr.errors import UnsupportedDataError
from hdmf_zarr.model import grid
from hdmf_zarr.model.compression import BYTE_CODECS, MAX_CHUNK_BYTES
from hdmf_zarr.model.grid import MIB, Shape
from hdmf_zarr.plan.planner import Plan, check_sources_survive
from hdmf_zarr.plan.tasks import ArrayJob, Task, batch, object_bytes
from hdmf_zarr.storage.base import Storage
from hdmf_zarr.storage.local import LocalStorage
from hdmf_zarr.storage.runner import MAX_DEFAULT_JOBS, default_jobs, run_parallel
from hdmf_zarr.storage.session import Session

#: Told the bytes done and the bytes in all.
Progress = Callable[[int, int], None]
Objects = list[tuple[ArrayJob, Shape]]
#: Writes objects to a storage, and reports each task that it has finished.
Executor = Callable[[Objects, Storage, Callable[[Task], None]], None]

# Work on chunks below this size is mostly Python, where threads only get in each other's way.
_THREADED_CHUNK_BYTES = 1 << 14
_TASK_BYTES = 2 * MIB
_TASK_OBJECTS = 256


def threads(jobs: int | None = None) -> Executor:
    def execute(objects: Objects, storage: Storage, on_done: Callable[[Task], None]) -> None:
        def run(task: Task) -> None:
            task.run(storage)
            on_done(task)

        def is_light(item: tuple[ArrayJob, Shape]) -> bool:
            metadata = item[0].metadata
            block = metadata.object_shape if storage.concurrency else metadata.chunks
            return grid.nbytes(block, metadata.stored) < _THREADED_CHUNK_BYTES

        light, heavy = [item for item in objects if is_light(item)], [item for item in objects if not is_light(item)]
        if storage.concurrency:
            run_parallel(run, batch(light, 0, 1), storage.concurrency)
            run_parallel(run, batch(heavy, 0, 1), jobs or MAX_DEFAULT_JOBS)
        else:
            run_parallel(run, batch(light, _TASK_BYTES, _TASK_OBJECTS), 1)
            run_parallel(run, batch(heavy, _TASK_BYTES, _TASK_OBJECTS), (jobs or default_jobs()) if heavy[1:] else 1)

    return execute


def check_plan(plan: Plan, session: Session) -> None:
    """Raise for what is wrong with this plan at this destination."""
    if session.replaces and session.is_new:
        check_sources_survive(plan, session.location)
    seen: dict[str, str] = {}
    for path in {**session.documents, **plan.documents}:
        twin = seen.setdefault(unicodedata.normalize("NFC", path).casefold(), path)
        if twin != path:
            disk = session.storage if isinstance(session.storage, LocalStorage) else session.base
            if isinstance(disk, LocalStorage) and disk.ignores_case():
                raise UnsupportedDataError(
                    f"cannot store both {twin} and {path}: the disk of {session.location} ignores case"
                )
            return


def execute(
    plan: Plan,
    session: Session,
    executor: Executor | None = None,
    progress: Progress | None = None,
    *,
    resume: bool = False,
) -> None:
    """Stage the plan's objects and documents. With ``resume``, objects that are already whole are kept."""
    with session.changing() as transaction:
        objects = list(plan.objects())
        total = sum(object_bytes(*item) for item in objects) if progress else 0
        missing = _missing(objects, transaction.staging) if resume else objects
        done = total - sum(object_bytes(*item) for item in missing) if progress else 0
        lock = threading.Lock()

        def on_done(task: Task) -> None:
            nonlocal done
            if progress:
                with lock:
                    done += task.nbytes
                    progress(done, total)

        on_done(Task())
        (executor or threads())(missing, transaction.staging, on_done)
        transaction.register(job.key(coords) for job, coords in objects)
        for path, document in plan.documents.items():
            session.put(path, document)


def _missing(objects: Objects, staging: Storage) -> Objects:
    present = {key for key, _ in staging.list("")}
    whole = set()

    def check(item: tuple[ArrayJob, Shape]) -> None:
        key = item[0].key(item[1])
        # An upload is all or nothing, but a local file may have been cut short.
        if key in present and (staging.is_remote or _checksums_hold(item[0], staging.read(key) or b"")):
            whole.add(key)

    run_parallel(check, objects)
    return [(job, coords) for job, coords in objects if job.key(coords) not in whole]


def _checksums_hold(job: ArrayJob, data: bytes) -> bool:
    try:
        chunks: Iterable[bytes] = job.metadata.sharding.unpack(data).values() if job.metadata.sharding else [data]
        return all(len(BYTE_CODECS["crc32c"].decode(chunk, {}, MAX_CHUNK_BYTES)) for chunk in chunks)
    except ValueError:
        return False
