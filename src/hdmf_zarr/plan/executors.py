"""Running a plan's tasks in this process."""

from collections.abc import Callable, Iterable

from hdmf_zarr.codecs.compression import BYTE_CODECS, MAX_CHUNK_BYTES
from hdmf_zarr.model import grid
from hdmf_zarr.model.grid import MIB, Shape
from hdmf_zarr.places.file import REMOTE_CONCURRENCY
from hdmf_zarr.places.place import Place
from hdmf_zarr.places.urls import is_url
from hdmf_zarr.plan.tasks import ArrayPlan, Objects, Task, batch, object_bytes
from hdmf_zarr.runtime.threads import MAX_DEFAULT_JOBS, default_jobs, run_parallel

#: Writes objects to a storage, and reports each task that it has finished.
Executor = Callable[[Objects, Place, Callable[[Task], None]], None]
_TASK_BYTES = 2 * MIB
_TASK_OBJECTS = 256


def threads(jobs: int | None = None) -> Executor:
    def execute(objects: Objects, place: Place, on_done: Callable[[Task], None]) -> None:
        def run(task: Task) -> None:
            task.run(place)
            on_done(task)

        groups: dict[tuple[bool, bool], Objects] = {}
        for job, coords in objects:
            is_waiting, metadata = bool(place.concurrency) or reads_remotely(job), job.metadata
            if is_waiting:
                is_light = max(object_bytes(job, coords), grid.nbytes(metadata.chunks, metadata.stored)) < MIB
            else:
                is_light = grid.nbytes(metadata.chunks, metadata.stored) < grid.SMALL_WRITTEN_CHUNK_BYTES
            groups.setdefault((is_waiting, is_light), []).append((job, coords))
        for (is_waiting, is_light), group in sorted(groups.items(), key=lambda item: not item[0][1]):
            if is_waiting:
                count = (place.concurrency or REMOTE_CONCURRENCY) if is_light else (jobs or MAX_DEFAULT_JOBS)
                run_parallel(run, list(batch(group, 0, 1)), count)
            else:
                count = 1 if is_light or not group[1:] else (jobs or default_jobs())
                run_parallel(run, batch(group, _TASK_BYTES, _TASK_OBJECTS), count)

    return execute


def reads_remotely(job: ArrayPlan) -> bool:
    return is_url(job.source.location or "")


def missing_objects(objects: Objects, stage: Place) -> Objects:
    present = {key for key, _ in stage.list("")}
    whole = set()

    def check(item: tuple[ArrayPlan, Shape]) -> None:
        key = item[0].key(item[1])
        # An upload is all or nothing, but a local file may have been cut short.
        if key in present and (stage.is_remote or _checksums_hold(item[0], stage.read(key) or b"")):
            whole.add(key)

    run_parallel(check, objects)
    return [(job, coords) for job, coords in objects if job.key(coords) not in whole]


def _checksums_hold(job: ArrayPlan, data: bytes) -> bool:
    try:
        chunks: Iterable[bytes] = job.metadata.sharding.unpack(data).values() if job.metadata.sharding else [data]
        return all(len(BYTE_CODECS["crc32c"].decode(chunk, {}, MAX_CHUNK_BYTES)) for chunk in chunks)
    except ValueError:
        return False
