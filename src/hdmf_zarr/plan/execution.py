"""Carrying out a plan in a session."""

from hdmf_zarr.edit.editor import Session
from hdmf_zarr.plan.executors import Executor, missing_objects, threads
from hdmf_zarr.plan.planner import Plan
from hdmf_zarr.plan.tasks import total_bytes
from hdmf_zarr.runtime.progress import ByteCounter, Progress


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
        missing = missing_objects(objects, transaction.stage) if resume else objects
        total = total_bytes(objects) if progress else 0
        counter = ByteCounter(total, progress)
        counter.add(total - total_bytes(missing) if progress and resume else 0)
        with session.lock.allowing_reads():
            (executor or threads())(missing, transaction.stage, lambda task: counter.add(task.nbytes))
        transaction.register(job.key(coords) for job, coords in objects)
        for path, document in plan.documents.items():
            session.put(path, document)
