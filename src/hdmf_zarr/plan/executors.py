"""Running a plan's tasks: leaving out what an interrupted run has done, and sharing the rest among threads."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from hdmf_zarr.formats.zarr3.array import whole_checksum
from hdmf_zarr.model import grid
from hdmf_zarr.model.grid import MIB, Shape
from hdmf_zarr.places.file import REMOTE_CONCURRENCY
from hdmf_zarr.places.place import Place
from hdmf_zarr.places.urls import is_url
from hdmf_zarr.plan.planner import Plan
from hdmf_zarr.plan.tasks import ArrayPlan, Objects, Receipt, Task, batch, object_bytes, total_bytes
from hdmf_zarr.runtime.display import ByteCounter, Progress
from hdmf_zarr.runtime.threads import MAX_DEFAULT_JOBS, default_jobs, run_parallel

#: Writes objects to a stage and gives their receipts. It reports each task as soon as that is done.
Executor = Callable[[Objects, Place, Callable[[Task], None]], list[Receipt]]
_TASK_BYTES = 2 * MIB
_TASK_OBJECTS = 256


def threads(jobs: int | None = None) -> Executor:
    def execute(objects: Objects, stage: Place, on_done: Callable[[Task], None]) -> list[Receipt]:
        receipts: list[Receipt] = []

        def run(inner_jobs: int | None, task: Task) -> None:
            receipts.extend(task.run(stage, inner_jobs))
            on_done(task)

        groups: dict[tuple[bool, bool], Objects] = {}
        for job, coords in objects:
            is_waiting = bool(stage.traits.concurrency) or reads_remotely(job)
            chunk_bytes = grid.nbytes(job.metadata.chunks, job.metadata.stored)
            if is_waiting:
                is_light = max(object_bytes(job, coords), chunk_bytes) < MIB
            else:
                is_light = chunk_bytes < grid.SMALL_WRITTEN_CHUNK_BYTES
            groups.setdefault((is_waiting, is_light), []).append((job, coords))
        for (is_waiting, is_light), group in sorted(groups.items(), key=lambda item: not item[0][1]):
            work = partial(run, 1 if is_light else jobs)
            if is_waiting:
                count = (stage.traits.concurrency or REMOTE_CONCURRENCY) if is_light else (jobs or MAX_DEFAULT_JOBS)
                run_parallel(work, list(batch(group, 0, 1)), count)
            else:
                count = jobs or default_jobs()
                is_serial = is_light or not group[1:] or _are_few_shards(group, count)
                run_parallel(work, batch(group, _TASK_BYTES, _TASK_OBJECTS), 1 if is_serial else count)
        return receipts

    return execute


def _are_few_shards(objects: Objects, jobs: int) -> bool:
    """Too few to keep all threads busy, so the threads had better share the chunks of one shard after another."""
    return len(objects) < 2 * jobs and all(
        job.source.is_in_memory and job.metadata.sharding and not (job.carried and job.carried.recode)
        for job, _ in objects
    )


def run_plan(
    plan: Plan, stage: Place, executor: Executor, progress: Progress | None = None, *, resume: bool = False
) -> list[Receipt]:
    """Stage all of a plan's objects. With ``resume``, those that are already whole are kept."""
    objects = list(plan.objects())
    kept = _whole_objects(objects, stage) if resume else {}
    missing = [(job, coords) for job, coords in objects if job.key(coords) not in kept] if kept else objects
    total = total_bytes(objects) if progress else 0
    counter = ByteCounter(total, progress)
    counter.add(total - total_bytes(missing) if progress and kept else 0)
    return [*kept.values(), *executor(missing, stage, lambda task: counter.add(task.nbytes))]


def reads_remotely(job: ArrayPlan) -> bool:
    return is_url(job.source.location or "")


def _whole_objects(objects: Objects, stage: Place) -> dict[str, Receipt]:
    sizes, whole = dict(stage.list("")), {}

    def check(item: tuple[ArrayPlan, Shape]) -> None:
        key, metadata = item[0].key(item[1]), item[0].metadata
        with suppress(ValueError):
            if key in sizes and (checksum := whole_checksum(stage, key, sizes[key], metadata)):
                whole[key] = Receipt(key, sizes[key], checksum)

    run_parallel(check, objects, stage.traits.concurrency)
    return whole
