import threading

import pytest

from hdmf_zarr.samples.workers import Workers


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
