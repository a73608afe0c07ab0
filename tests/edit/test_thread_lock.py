import operator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hdmf_zarr import ZarrDataIO
from hdmf_zarr.edit.thread_lock import ThreadLock
from tests.edit.editing import Doubled, edit
from tests.support.files import series


@pytest.mark.parametrize("name", ["speed", "lfp"], ids=["small", "large enough to be sampled"])
@pytest.mark.parametrize("read", [operator.getitem, lambda array, key: array.oindex[key]])
def test_data_whose_threads_read_the_same_store(example_store, read, name):
    def add(nwbfile):
        nwbfile.add_acquisition(series(data=ZarrDataIO(Doubled(nwbfile.acquisition[name].data, pool, read))))

    with ThreadPoolExecutor(1) as pool:
        found = edit(example_store, add).acquisition
    np.testing.assert_array_equal(found["series"].data[:], 2 * found[name].data[:])


def test_the_holder_may_take_it_again_and_lend_it_to_a_reader():
    lock = ThreadLock()

    def read():
        with lock.reading():
            return "read"

    with ThreadPoolExecutor(1) as pool, lock, lock:
        assert read() == "read"
        with lock.allowing_reads():
            assert pool.submit(read).result(timeout=10) == "read"
