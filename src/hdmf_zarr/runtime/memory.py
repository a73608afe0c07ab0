"""How much memory this process may count on: the machine's, or less in a container or a batch job."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_ASSUMED_ON_WINDOWS = 8 << 30


def usable_memory(root: Path = Path("/")) -> int:
    """In bytes. ``root`` is where ``proc`` and ``sys`` are."""
    if sys.platform == "win32":
        return _ASSUMED_ON_WINDOWS
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    for file in _limit_files(root):
        with suppress(OSError, ValueError):  # no such level, or "max"
            limits.append(int(file.read_text()))
    return min(limit for limit in limits if limit > 0)


def _limit_files(root: Path) -> Iterator[Path]:
    """Those of this process's control group and all above it. A container sees its own group as the top."""
    try:
        lines = os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        group = PurePosixPath(path.lstrip("/"))
        for level in group, *group.parents:
            if not controllers:
                yield from (root / "sys/fs/cgroup" / level / name for name in ("memory.max", "memory.high"))
            elif "memory" in controllers.split(","):
                yield root / "sys/fs/cgroup/memory" / level / "memory.limit_in_bytes"
