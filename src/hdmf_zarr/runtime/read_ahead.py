"""Doing jobs on threads ahead of a caller who takes their results in order, in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import TypeVar

Result = TypeVar("Result")


def read_ahead(
    pool: Executor, jobs: Iterable[tuple[int, Callable[[], Result]]], most: int, budget: int
) -> Iterator[Result]:
    """Each job comes with the bytes that it needs. One that is over the budget by itself runs alone.

    ``jobs`` is only advanced on the caller's thread.
    """
    started: deque[tuple[int, Future[Result]]] = deque()
    for cost, job in jobs:
        while started and (len(started) >= most or cost + sum(held for held, _ in started) > budget):
            yield started.popleft()[1].result()
        started.append((cost, pool.submit(job)))
    while started:
        yield started.popleft()[1].result()
