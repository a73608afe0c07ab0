import sys

import pytest

from hdmf_zarr.runtime.memory import usable_memory

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="there are no control groups")


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": 5000, "other/memory.max": 1}),
        ("0::/job", {"job/memory.max": 9000, "job/memory.high": 5000}),
        ("0::/", {"memory.max": 5000}),
        (
            "3:cpu:/b\n4:memory:/a:1\n0::/",
            {"memory/a:1/memory.limit_in_bytes": 5000, "memory/b/memory.limit_in_bytes": 1},
        ),
        ("4:memory:/docker/unseen", {"memory/memory.limit_in_bytes": 5000}),
    ],
)
def test_the_tightest_control_group_counts(tmp_path, groups, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": groups}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert usable_memory(tmp_path) == 5000


def test_without_control_groups_it_is_the_machines_or_the_ulimit(tmp_path, monkeypatch):
    monkeypatch.setattr("os.sysconf", {"SC_PHYS_PAGES": 100, "SC_PAGE_SIZE": 4096}.get)
    assert usable_memory(tmp_path) == 409_600
    monkeypatch.setattr("resource.getrlimit", lambda _: (7000, -1))
    assert usable_memory(tmp_path) == 7000
