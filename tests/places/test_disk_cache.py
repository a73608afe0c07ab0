import multiprocessing
import os
import signal

import numpy as np
import pytest

from hdmf_zarr.errors import HdmfZarrWarning
from hdmf_zarr.places.cached import name_for
from hdmf_zarr.places.disk_cache import DiskCache
from hdmf_zarr.runtime.threads import run_parallel


def entry(number, size=50_000):
    return f"{name_for(number)}/0", np.random.default_rng(number).bytes(size)


def used(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def test_the_bound_holds_and_what_is_in_use_stays(tmp_path):
    (tmp_path / "mine.txt").write_text("not the cache's")
    cache = DiskCache(tmp_path, max_bytes=1e6)
    cache.put(*entry(0))
    for number in range(1, 100):
        cache.put(*entry(number))
        os.utime(cache._path(entry(number)[0]), (number, number))
        assert cache.get(entry(0)[0]) == entry(0)[1]
        assert used(tmp_path) <= 1e6
    kept = [number for number in range(1, 100) if cache.get(entry(number)[0])]
    assert kept == list(range(kept[0], 100)) and len(kept) >= 10
    cache.put(*entry(100, 2_000_000))
    assert cache.get(entry(100)[0]) is None and cache.get(entry(99)[0])
    cache.clear()
    assert os.listdir(tmp_path) == ["mine.txt"]


@pytest.mark.parametrize("change", ["a lower bound", "a lost tally"])
def test_the_bound_holds_for_what_was_there_before(tmp_path, change):
    run_parallel(lambda number: DiskCache(tmp_path).put(*entry(number)), range(60), 8)
    if change == "a lost tally":
        next(tmp_path.rglob("tally")).unlink()
    DiskCache(tmp_path, 1_000_000).put(*entry(60))
    assert 500_000 < used(tmp_path) <= 1_000_000


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-1], lambda data: b"x" + data[1:], bytes.upper]
)
def test_a_damaged_entry_is_absent(tmp_path, damage):
    cache, (name, data) = DiskCache(tmp_path), entry(0)
    cache.put(name, data)
    path = next(tmp_path.rglob("*/*/*/0"))
    path.write_bytes(damage(path.read_bytes()))
    assert cache.get(name) is None
    cache.put(name, data)
    assert cache.get(name) == data
    path.rename(path.with_name("1"))
    assert cache.get(name[:-1] + "1") is None


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_processes_share_it_and_may_be_killed(tmp_path):
    cache = DiskCache(tmp_path, 2_000_000)

    def work(seed):
        for step, number in enumerate(np.random.default_rng(seed).integers(0, 100, 300).tolist()):
            if seed % 2 and step == 50 * seed:
                os.replace = lambda *paths: os.kill(os.getpid(), signal.SIGKILL)
            name, data = entry(number)
            assert cache.get(name) in (None, data)
            cache.put(name, data)

    children = [multiprocessing.get_context("fork").Process(target=work, args=(seed,)) for seed in range(4)]
    for child in children:
        child.start()
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0, -signal.SIGKILL] * 2
    assert used(tmp_path) <= 2_000_000 + 4 * 50_000
    for number in range(100, 160):
        cache.put(*entry(number))
    assert not list(tmp_path.rglob("*.partial"))


def test_a_disk_that_takes_nothing_is_a_warning(tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(HdmfZarrWarning, match="nothing more is kept in the cache .*file"):
        DiskCache(tmp_path / "file/below").put(*entry(0))


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ((True,), TypeError),
        (("",), ValueError),
        (("s3://b/c",), ValueError),
        ((__file__,), ValueError),
        (("c", -1), ValueError),
        (("c", "1GB"), TypeError),
    ],
)
def test_what_is_no_folder_or_no_bound_is_refused(arguments, error):
    with pytest.raises(error):
        DiskCache(*arguments)
