"""The fields that a window's spikes give: counts in bins, or a list of spikes."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable
from multiprocessing.context import get_spawning_popen
from typing import Any

import numpy as np

from hdmf_zarr.errors import UnsupportedDataError
from hdmf_zarr.places.disk_cache import DiskCache
from hdmf_zarr.query.clocks import steps_in, window_slack
from hdmf_zarr.query.series import NWBStore
from hdmf_zarr.query.spikes import Spikes
from hdmf_zarr.samples.arguments import seconds


class TemporaryCache(DiskCache):
    """Where sorted spikes lie without ``cache=``. Workers share it, and it goes when its maker lets go of it."""

    def __init__(self) -> None:
        folder = tempfile.mkdtemp(prefix="hdmf-zarr-spikes-")
        super().__init__(folder, shutil.disk_usage(folder).free // 2)
        weakref.finalize(self, _remove, folder, os.getpid())

    def __reduce__(self) -> Any:
        # Any copy but a worker's may outlive this one.
        return (DiskCache, (self.folder, self.max_bytes)) if get_spawning_popen() else (TemporaryCache, ())


def _remove(folder: str, maker: int) -> None:
    if os.getpid() == maker:
        shutil.rmtree(folder, ignore_errors=True)


class SpikeFields:
    def __init__(
        self, table: str, bin_size: Any, duration: float | None, dtype: np.dtype | None, cache: DiskCache | None
    ) -> None:
        if not isinstance(table, str):
            raise TypeError(f"spikes must be the name or the path of a units table, not {table!r:.80}")
        self.table, self._duration = table, duration
        self.bin_size = None if bin_size is None else seconds("bin_size", bin_size, positive=True)
        if self.bin_size and duration and not steps_in(duration, self.bin_size):
            raise ValueError(f"a window of {duration} s is shorter than a bin of {bin_size} s")
        own = ("counts", "counts/times") if self.bin_size else ("times", "unit")
        self.names = [f"{table.strip('/')}/{name}" for name in (*own, "observed", "id", "uid")]
        self._dtype = np.dtype(np.int32) if dtype is None else dtype
        self._offsets = self._edges_from_start(duration, 0.0) if duration else None
        self.disk = cache or TemporaryCache()

    def of(self, spikes: Spikes, start: float, stop: float, reopen: Callable[[], NWBStore]) -> dict[str, np.ndarray]:
        margin, units = window_slack(start, stop), len(spikes.rows)
        offsets = self._edges_from_start(stop - start, margin) if self._offsets is None else self._offsets
        edges = offsets + start if self.bin_size else np.array([start, stop])
        lows = edges - margin
        blocks = spikes.blocks(float(lows[0]), float(lows[-1]), self.disk, reopen)
        if spikes.observation:
            observed = spikes.observation.throughout(edges, margin)
        else:
            observed = np.empty((len(edges) - 1, units), bool)
            observed.fill(True)
        if self.bin_size:
            own = self._counts(spikes, blocks, lows), edges[:-1], observed
        else:
            own = *_listed(spikes, blocks, lows), observed[0]
        return dict(zip(self.names, (*own, spikes.ids.copy(), spikes.uids.copy()), strict=True))

    def _edges_from_start(self, duration: float, margin: float) -> np.ndarray:
        return (
            np.arange(steps_in(duration + margin, self.bin_size) + 1) * self.bin_size if self.bin_size else np.empty(0)
        )

    def _counts(self, spikes: Spikes, blocks: Any, lows: np.ndarray) -> np.ndarray:
        bins, units = len(lows) - 1, len(spikes.rows)
        firsts, cells = np.arange(bins) * units, []
        for times, owners in blocks:
            # Searching for the edges decides by comparison, where dividing the times would round.
            cuts = times.searchsorted(lows)
            cells.append(found := firsts.repeat(cuts[1:] - cuts[:-1]))
            found += owners[cuts[0] : cuts[-1]]
        joined = cells[0] if len(cells) == 1 else np.concatenate([firsts[:0], *cells])
        exact = np.bincount(joined, minlength=bins * units).reshape(bins, units)
        counts = exact.astype(self._dtype)
        if (self._dtype.itemsize < 4 or len(joined) > 1 << 24) and (counts != exact).any():
            raise UnsupportedDataError(f"{self._dtype} cannot hold a count of {exact.max()} spikes of {spikes.label}")
        return counts


def _listed(spikes: Spikes, blocks: Any, lows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    parts = [(np.empty(0), np.empty(0, np.int64))]
    for times, owners in blocks:
        inside = slice(*times.searchsorted(lows))
        parts.append((times[inside], owners[inside]))
    times, owners = map(np.concatenate, zip(*parts, strict=True))
    order = ... if spikes.is_one_order else np.argsort(times, kind="stable")
    return times[order], owners[order]
