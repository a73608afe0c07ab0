"""Running independent pieces of work on threads: all at once, or ahead of a caller who joins in instead of waiting."""

import itertools
import threading

import pytest

from hdmf_zarr.runtime.threads import Workers, parallel_map, run_parallel


def test_work_goes_side_by_side_and_results_keep_their_order():
    together = threading.Barrier(3, timeout=60)
    assert parallel_map(lambda item: (together.wait(), -item)[1], range(9), 3) == [-item for item in range(9)]


def test_work_inside_work_starts_no_more_threads():
    def new_threads(_):
        together.wait()
        before = set(threading.enumerate())
        found = parallel_map(lambda _: set(threading.enumerate()) - before, range(4), 4)
        together.wait()
        return found

    together = threading.Barrier(2, timeout=60)
    assert parallel_map(new_threads, range(2), 2) == [[set()] * 4] * 2


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_error_stops_endless_work_and_is_raised_when_all_is_quiet(error):
    threads, together = set(), threading.Barrier(3, timeout=60)

    def work(item):
        threads.add(threading.current_thread())
        if item < 3:
            together.wait()
        if item == 1:
            raise error

    with pytest.raises(error):
        run_parallel(work, itertools.count(), 3)
    assert [thread for thread in threads if thread.is_alive()] == [threading.current_thread()]


def test_where_no_thread_can_start_the_caller_does_the_work(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert parallel_map(str, range(3), 3) == ["0", "1", "2"]


def test_a_job_may_wait_for_jobs_with_one_thread():
    workers = Workers(1)
    outer = [
        workers.start(lambda: sum(job() for job in [workers.start(lambda: 1) for _ in range(5)])) for _ in range(9)
    ]
    assert [job() for job in outer] == [5] * 9


def test_the_caller_runs_a_job_that_no_thread_has_taken():
    workers, begun, free = Workers(1), threading.Event(), threading.Event()
    busy = workers.start(lambda: begun.set() or free.wait(30))
    assert begun.wait(30)
    assert workers.start(threading.current_thread)() is threading.current_thread()
    free.set()
    assert busy()


def test_an_error_waits_for_whoever_asks():
    pending = Workers(1).start(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        pending()
