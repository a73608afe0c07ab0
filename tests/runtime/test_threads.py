import itertools
import threading

import pytest

from hdmf_zarr.runtime.threads import parallel_map, run_parallel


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
