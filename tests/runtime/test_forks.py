import multiprocessing
import os
import pickle
import sys
import threading
import weakref

import pytest

from hdmf_zarr.runtime.forks import PerProcess


def test_a_value_is_kept_until_it_is_forgotten_and_is_never_pickled():
    holder = PerProcess()
    lock = holder.get(threading.Lock)
    assert pickle.loads(pickle.dumps(holder)).get(lambda: "new") == "new"
    assert holder.get(threading.Lock) is lock
    holder.forget()
    assert holder.get(lambda: "new") == "new"


@pytest.mark.skipif(sys.platform != "linux", reason="forking is safe only on Linux")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_child_makes_its_own_value_and_does_not_free_its_parents():
    holder = PerProcess()
    inherited = weakref.ref(holder.get(threading.Event))

    def in_child():
        assert holder.get(os.getpid) == os.getpid()
        assert inherited() is not None

    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    with holder._lock:
        child.start()
    child.join(120)
    assert (child.exitcode, holder.get(os.getpid)) == (0, inherited())
