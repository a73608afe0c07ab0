import pickle

import numpy as np
import pytest

from hdmf_zarr import convert
from hdmf_zarr.errors import StoreChangedError
from hdmf_zarr.places import cached
from hdmf_zarr.places.cached import CachedVersion, name_for, unsigned
from hdmf_zarr.places.disk_cache import DiskCache
from hdmf_zarr.places.fsspec_files import FsspecFile
from hdmf_zarr.places.opening import open_file, open_place
from tests.servers.files import holds_noise, small_file


def test_any_ranges_that_were_kept_serve_any_that_they_cover(tmp_path, monkeypatch):
    monkeypatch.setattr(cached, "_REGION_BYTES", 64)
    rng, version = np.random.default_rng(0), CachedVersion(DiskCache(tmp_path), name_for("a"))
    data, is_kept = rng.bytes(3000), np.zeros(3000, bool)
    for start, size in rng.integers([0, 1], [2900, 100], (300, 2)).tolist():
        before, missing, after = version.held(range(start, start + size))
        absent = start + np.flatnonzero(~is_kept[start : start + size])
        assert missing == (range(absent[0], absent[-1] + 1) if len(absent) else range(0))
        assert b"".join([*before, data[missing.start : missing.stop], *after]) == data[start : start + size]
        version.keep(missing.start, data[missing.start : missing.stop])
        is_kept[start : start + size] = True


def test_only_signatures_are_left_out_of_a_name():
    assert unsigned("https://h.example/a?X-Amz-Date=1&file=2&X-Amz-Signature=3") == "https://h.example/a?file=2"
    assert unsigned("https://h.example/a?sv=1&sig=2&set=3") == "https://h.example/a?set=3"


@pytest.mark.parametrize("name", ["a.nwb", "a.zarr"])
def test_what_only_fsspec_reaches_is_cached_too(tmp_path, monkeypatch, name):
    memory, url = pytest.importorskip("fsspec").filesystem("memory"), f"memory://{tmp_path.name}"
    fetched, fetch = [], FsspecFile._fetch
    monkeypatch.setattr(FsspecFile, "_fetch", lambda *given: fetched.append(given) or fetch(*given))
    for seed in range(2):
        memory.pipe(f"{url}/a.nwb", small_file(tmp_path / "a.nwb", seed).read_bytes())
        convert(f"{url}/a.nwb", f"{url}/a.zarr", overwrite=True)
        place = pickle.loads(pickle.dumps(open_place(f"{url}/{name}", {"cache": tmp_path / "cache"})))
        for is_known in False, True:
            fetched.clear()
            assert holds_noise(place, seed, cache=tmp_path / "cache")
            assert bool(fetched) != is_known


def test_bytes_of_a_later_version_are_not_kept_as_the_earlier(tmp_path):
    memory, url = pytest.importorskip("fsspec").filesystem("memory"), f"memory://{tmp_path.name}/a"
    memory.pipe(url, b"old")
    file = open_file(url, {"cache": tmp_path})
    memory.pipe(url, b"new")
    with pytest.raises(StoreChangedError):
        file.read(0, 3)
