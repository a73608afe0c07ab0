from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from hdmf_zarr.runtime.read_ahead import read_ahead


@pytest.mark.parametrize(("cost", "ahead"), [(0, 4), (5, 2), (99, 1)])
def test_results_come_in_order_and_jobs_stay_within_both_limits(cost, ahead):
    started = []

    class Pool(ThreadPoolExecutor):
        def submit(self, job):
            started.append(job)
            return super().submit(job)

    with Pool(3) as pool:
        results = read_ahead(pool, ((cost, partial(int, number)) for number in range(9)), 4, 10)
        assert [(number, len(started)) for number in results] == [(n, min(9, n + ahead)) for n in range(9)]
