"""Whenever a write stops, what opens afterwards is the old content or the new."""

import errno
import glob
import itertools
import os
import shutil
import signal
import subprocess
import sys
import threading
import warnings
from contextlib import contextmanager

import numpy as np
import pytest
from hdmf.common import DynamicTable, get_manager
from hdmf.data_utils import DataChunkIterator

from hdmf_zarr import NWBZarrIO, ZarrDataIO, ZarrIO, verify
from hdmf_zarr.cli import main
from hdmf_zarr.edit.modes import open_amendment
from hdmf_zarr.errors import IncompleteStoreError, NotFoundError, StoreLockedError
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.opening import open_place
from tests.support.files import load

CHANGES_TO_DISK = ("write", "replace", "rename", "unlink", "mkdir", "rmdir", "fsync")
OLD = {"id": [0, 1], "count": [1, 2], "spikes": [1, 2, 3], "spikes_index": [1, 3]}
APPENDED = {
    "id": [0, 1, 2],
    "count": [9, 2, 3],
    "spikes": [1, 2, 3, *range(300)],
    "spikes_index": [1, 3, 303],
    "label": ["a", "b", "c"],
}
OTHER = {"id": [0, 1, 2], "streamed": [4, 5, 6]}


def write_old(store):
    table = DynamicTable(name="root", description="a table", id=[0, 1])
    table.add_column("count", "numbers", data=[1, 2])
    table.add_column("spikes", "ragged", data=[[1], [2, 3]], index=True)
    table["count"].set_data_io(ZarrDataIO, {"chunks": (1,)})
    with ZarrIO(store, "w", manager=get_manager()) as io:
        io.write(table, cache_spec=False)


def write_other(store):
    table = DynamicTable(name="root", description="another table", id=[0, 1, 2])
    table.add_column("streamed", "numbers", data=[4, 5, 6])
    table["streamed"].transform(lambda data: DataChunkIterator(np.array(data)))
    with ZarrIO(store, "w", manager=get_manager()) as io:
        io.write(table, cache_spec=False)


def append(store):
    with ZarrIO(store, "r+", manager=get_manager()) as io:
        table = io.read()
        table.add_row(count=3, spikes=list(range(300)))
        table["count"].data[0] = 9
        table.add_column("label", "text", data=["a", "b", "c"])
        io.write(table, cache_spec=False)


def flush(store):
    with ZarrIO(store, "r+", manager=get_manager()) as io:
        table = io.read()
        table.add_row(count=3, spikes=list(range(300)))
        table["count"].data[0] = 9
        io.flush()


def state(store, mode="r"):
    """The store's values, or ``None`` where there is no store, or one that says it is unfinished."""
    try:
        with warnings.catch_warnings(action="ignore"), ZarrIO(store, mode) as io:
            return {name: builder.data[:].tolist() for name, builder in io.read_builder().datasets.items()}
    except (NotFoundError, IncompleteStoreError):
        return None


def assert_whole(store, before, after):
    found = state(store)
    assert found in (before, after, None)
    assert state(store, "r-") == found
    if before is not None:
        assert main(["recover", str(store)]) == 0
        assert state(store) in ([found] if found else [before, after])
        assert verify(store) == []
        assert os.listdir(store.parent) == [store.name]
    return state(store)


@contextmanager
def before_each_change(action):
    lock, is_inside = threading.RLock(), []

    def hooked(original):
        def call(*arguments, **options):
            with lock:
                if not is_inside:
                    is_inside.append(True)
                    try:
                        action()
                    finally:
                        is_inside.clear()
                return original(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in CHANGES_TO_DISK:
            patch.setattr(os, name, hooked(getattr(os, name)))
        yield


@pytest.fixture(params=["first write", "overwrite", "overwrite in two renames", "append", "flush of an amendment"])
def scenario(request, tmp_path, monkeypatch):
    """A folder with the starting state, the write, and the contents before and after it."""
    start = tmp_path / "start"
    start.mkdir()
    if request.param == "first write":
        return start, write_other, None, OTHER
    if request.param.endswith("amendment"):
        write_old(base := tmp_path / "base")
        open_amendment(open_place(start / "store"), open_snapshot(base, Access()), Access()).close()
        return start, flush, OLD, {name: APPENDED[name] for name in OLD}
    write_old(start / "store")
    if request.param.endswith("renames"):
        monkeypatch.setattr("hdmf_zarr.commit.folder_swap._exchange", lambda left, right: False)
    return (start, append, OLD, APPENDED) if request.param == "append" else (start, write_other, OLD, OTHER)


def test_death_before_each_change_to_the_disk(scenario, tmp_path):
    start, write, before, after = scenario
    corpses = []
    with before_each_change(lambda: corpses.append(shutil.copytree(start, tmp_path / str(len(corpses))))):
        write(start / "store")
    found = [assert_whole(corpse / "store", before, after) for corpse in corpses]
    assert (found[0], state(start / "store")) == (before, after)
    assert len(list(itertools.groupby(found))) == 2
    for corpse in corpses[::4]:
        write_old(corpse / "store")
        assert state(corpse / "store") == OLD


@pytest.mark.parametrize("stays_full", [False, True])
def test_a_full_disk_at_each_change(scenario, tmp_path, stays_full):
    start, write, before, after = scenario
    for failing in itertools.count():
        store, calls = shutil.copytree(start, tmp_path / str(failing)) / "store", itertools.count()

        def fail(calls=calls, failing=failing):
            if (number := next(calls)) == failing or (stays_full and number > failing):
                raise OSError(errno.ENOSPC, "No space left on device")

        try:
            with before_each_change(fail):
                write(store)
        except (OSError, IncompleteStoreError):
            assert_whole(store, before, after)
        else:
            assert assert_whole(store, before, after) == after
            if next(calls) <= failing:
                break
    assert failing > 10


ENDLESS_APPENDS = """
import sys
from hdmf_zarr import NWBZarrIO

with NWBZarrIO(sys.argv[1], "r+") as io:
    nwbfile = io.read()
    while True:
        row = len(nwbfile.units)
        nwbfile.add_unit(spike_times=[float(row)] * 100, electrode_group=nwbfile.electrode_groups["shank"])
        io.write(nwbfile)
        print(row + 1, flush=True)
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
@pytest.mark.filterwarnings("ignore:a write to")
@pytest.mark.parametrize("waits_for", [None, "new", "changes"])
def test_sigkill_during_appends(example_store, waits_for):
    with subprocess.Popen([sys.executable, "-c", ENDLESS_APPENDS, example_store], stdout=subprocess.PIPE) as writer:
        try:
            saved = int(writer.stdout.readline())
            with pytest.raises(StoreLockedError):
                NWBZarrIO(example_store, "w")
            while waits_for and not glob.glob(f"{example_store}/.hdmf-zarr/*/{waits_for}"):
                assert writer.poll() is None
        finally:
            writer.send_signal(signal.SIGKILL)
        saved = max([saved, *map(int, writer.stdout.read().split())])
    units = load(example_store).units
    assert len(units) in (saved, saved + 1)
    assert all(units["spike_times"][row].tolist() == [row] * 100 for row in range(5, len(units)))
    assert main(["recover", str(example_store)]) == 0
    assert (verify(example_store), len(load(example_store).units)) == ([], len(units))
