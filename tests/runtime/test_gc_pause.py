import gc
import multiprocessing

import pytest

from hdmf_zarr.runtime.gc_pause import gc_paused


def test_the_last_pause_to_end_starts_the_collector():
    first, second = gc_paused(), gc_paused()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    is_still_paused = not gc.isenabled()
    second.__exit__(None, None, None)
    assert (is_still_paused, gc.isenabled()) == (True, True)


def test_a_collector_that_the_program_stopped_stays_stopped():
    gc.disable()
    try:
        with gc_paused():
            pass
        assert not gc.isenabled()
    finally:
        gc.enable()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_child_forked_during_a_pause_collects():
    context = multiprocessing.get_context("fork")
    is_enabled = context.Value("b", False)
    with gc_paused():
        child = context.Process(target=lambda: setattr(is_enabled, "value", gc.isenabled()))
        child.start()
    child.join()
    assert is_enabled.value
