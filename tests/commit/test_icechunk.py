"""Writing to an Icechunk session, with and without earlier changes in it."""

import random
import tempfile
from functools import partial

import numpy as np
import pytest
import zarr
from hdmf.backends.errors import UnsupportedOperation
from hdmf.data_utils import DataChunkIterator
from numpy.testing import assert_array_equal
from pynwb import NWBHDF5IO

from hdmf_zarr import NWBZarrIO, ZarrDataIO, ZarrIO, convert, open_nwb, verify
from hdmf_zarr.errors import (
    DestinationError,
    IncompleteStoreError,
    ReadOnlyError,
    StoreChangedError,
    StoreLockedError,
    UnsupportedDataError,
)
from hdmf_zarr.example import example_nwbfile
from hdmf_zarr.places.icechunk import SessionPlace
from tests.support.arrays import write_arrays
from tests.support.files import load, nwbfile_with, rich_nwbfile, save, series, snapshot
from tests.support.repositories import committed, content, icechunk, repository

pytestmark = pytest.mark.filterwarnings(
    "ignore::zarr.errors.UnstableSpecificationWarning", "ignore:No cached namespaces"
)
VALUES = np.arange(600, dtype="i2").reshape(200, 3)


@pytest.fixture(params=["clean", "changed"])
def begin(request, tmp_path, monkeypatch):
    """Gives a repository and a session of it, to which a function has written before or after the last commit."""
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))

    def begin(write):
        session = (repo := repository()).writable_session("main")
        write(session.store)
        if request.param == "clean":
            session.commit("first")
            session = repo.writable_session("main")
        return repo, session

    yield begin
    assert list(scratch.iterdir()) == []


def small_file(store):
    nwbfile = nwbfile_with(series("raw", ZarrDataIO(VALUES, chunks=(16, 3))), series("other"))
    nwbfile.add_trial(0.0, 1.0)
    save(nwbfile, store, cache_spec=False)


def plain(store, path):
    return zarr.open_group(store, mode="r")[path][...]


def test_a_file_is_written_and_the_caller_commits():
    repo, expected = repository(), example_nwbfile(2).acquisition["lfp"].data.data
    session = repo.writable_session("main")
    with NWBZarrIO(session.store, "w") as io:
        io.write(example_nwbfile(2))
        assert content(repo.readonly_session("main").store) == {}
        session.commit("a session")
    store = repo.readonly_session("main").store
    assert_array_equal(zarr.open_array(store, path="acquisition/lfp/data", mode="r")[...], expected)
    assert_array_equal(load(store).acquisition["lfp"].data[...], expected)


def test_conversions_and_exports_go_both_ways(tmp_path):
    source = save(rich_nwbfile(), tmp_path / "a.nwb")
    store = committed(repository(), partial(convert, source, shard_bytes=1 << 20))
    other = committed(repository(), partial(convert, store))
    for name in "b.nwb", "b.zarr":
        convert(other, tmp_path / name)
        assert verify(tmp_path / name, against=source) == []
    assert "acquisition/lfp/data/c.0.0" in snapshot(tmp_path / "b.zarr")
    session = repository().writable_session("main")
    with NWBHDF5IO(source) as reader, NWBZarrIO(session.store, "w") as writer:
        writer.export(reader, write_args={"link_data": False})
    for kind, name in (NWBHDF5IO, "c.nwb"), (NWBZarrIO, "c.zarr"):
        with NWBZarrIO(session.store, "r") as reader, kind(tmp_path / name, "w") as writer:
            writer.export(reader, nwbfile=reader.read(), write_args={"link_data": False})
        with kind(tmp_path / name, "r") as io:
            assert_array_equal(io.read().acquisition["lfp"].data[:], plain(store, "acquisition/lfp/data"))
    members = zarr.open_group(store, mode="r").members(max_depth=None)
    on_disk = zarr.open_group(tmp_path / "b.zarr", mode="r")
    for path, array in members:
        if isinstance(array, zarr.Array) and array.dtype.kind != "f":
            assert_array_equal(array[...], on_disk[path][...])


def test_edits_leave_earlier_snapshots_as_they_were(begin):
    repo, session = begin(small_file)
    earlier = repo.readonly_session("main").store
    before = content(earlier)
    with NWBZarrIO(session.store, "r+") as io:
        nwbfile = io.read()
        nwbfile.add_trial(1.0, 2.0)
        nwbfile.trials.add_column("outcome", "how it went", data=["hit", "miss"])
        nwbfile.acquisition["raw"].data[17] = -1
        nwbfile.add_acquisition(series("new", DataChunkIterator(iter(VALUES), buffer_size=50)))
        io.remove("/acquisition/other")
        io.write(nwbfile, cache_spec=False)
    store = repo.readonly_session(snapshot_id=session.commit("edits")).store
    assert verify(store) == [] and content(earlier) == before
    assert list(load(store).trials["outcome"][:]) == ["hit", "miss"]
    assert_array_equal(plain(store, "acquisition/raw/data")[16:18], [VALUES[16], [-1] * 3])
    assert_array_equal(plain(store, "acquisition/new/data"), VALUES)
    assert not [key for key in content(store) if key.startswith("acquisition/other")]


def test_arrays_change_their_size_axes_and_kind(begin):
    chunked = partial(ZarrDataIO, VALUES, chunks=(16, 3))
    arrays = {"cut": chunked(), "group": chunked(), "flat": chunked(), "regrown": chunked()}
    repo, session = begin(partial(write_arrays, **arrays))
    with ZarrIO(session.store, "r+") as io:
        root = io._file
        root["cut"].resize((20, 3))
        root["regrown"].resize((5, 3))
        root["regrown"].resize((400, 3))
        root["regrown"][399] = 9
        root["flat"][0] = 1
        root["flat"].attrs["flushed"] = int(zarr.open_array(root.store, path="flat")[0, 0])
        del root["group"], root["flat"]
        root.create_group("group").create_array("c", data=np.arange(3))
        root.create_array("flat", data=np.arange(40), chunks=(8,))
        root.create_array("brief", data=np.arange(40), chunks=(8,))
        del root["brief"]
    store = repo.readonly_session(snapshot_id=session.commit("x")).store
    assert verify(store) == []
    assert sorted(zarr.open_group(store, mode="r")) == ["cut", "flat", "group", "regrown"]
    assert_array_equal(plain(store, "regrown"), np.r_[VALUES[:5], np.zeros((394, 3)), [[9] * 3]])
    assert_array_equal(plain(store, "flat"), np.arange(40))
    assert_array_equal(plain(store, "group/c"), np.arange(3))
    (cut := zarr.open_array(repo.writable_session("main").store, path="cut")).resize((200, 3))
    assert_array_equal(cut[:], np.r_[VALUES[:20], np.zeros((180, 3))])


def test_the_modes_mean_what_they_do_for_a_path(begin):
    _, session = begin(small_file)
    for mode in "x", "w-":
        with pytest.raises(DestinationError, match="already exists"):
            NWBZarrIO(session.store, mode)
    with NWBZarrIO(session.store, "a"), pytest.raises(StoreLockedError):
        NWBZarrIO(session.store, "r+")
    with NWBZarrIO(session.store, "w") as writer, pytest.raises(UnsupportedOperation, match="onto itself"):
        writer.export(NWBZarrIO(session.store, "r"))
    lazy = load(session.store).acquisition["raw"].data
    save(nwbfile_with(series("other", lazy)), session.store, cache_spec=False)
    session.commit("replaced")
    assert list(load(session.store).acquisition) == ["other"] and verify(session.store) == []
    assert_array_equal(plain(session.store, "acquisition/other/data"), VALUES)
    with pytest.raises(ReadOnlyError):
        NWBZarrIO(session.store, "r+")
    with NWBZarrIO(store := repository().writable_session("main").store, "a") as io:
        io.write(nwbfile_with(series()), cache_spec=False)
    assert list(load(store).acquisition) == ["series"]


def test_a_reader_follows_flushes(begin):
    _, session = begin(small_file)
    with NWBZarrIO(session.store, "r+") as writer, NWBZarrIO(session.store, "r") as reader:
        growing, seen = (io.read().acquisition["raw"].data for io in (writer, reader))
        for count in 2, 3:
            growing.append(VALUES)
            assert not reader.refresh()
            writer.flush()
            assert reader.refresh() and len(seen) == 200 * count
        assert_array_equal(seen[:], np.tile(VALUES, (3, 1)))


@pytest.mark.parametrize("mode", ["w", "r+"])
def test_a_failed_write_leaves_the_session_as_it_was(begin, mode):
    def rows():
        yield from np.ones((40, 1 << 17))  # more than is buffered
        raise RuntimeError("the rig has stopped")

    _, session = begin(small_file)
    before = content(session.store), session.has_uncommitted_changes
    with pytest.raises(Exception, match="rig has stopped"), NWBZarrIO(session.store, mode) as io:
        nwbfile = io.read() if mode == "r+" else nwbfile_with()
        nwbfile.add_acquisition(series("new", DataChunkIterator(rows())))
        io.write(nwbfile, cache_spec=False)
    with pytest.raises(UnsupportedDataError, match="nothing was saved"), ZarrIO(session.store, "r+") as io:
        io._file["intervals/trials/start_time"].append([5.0])
    with pytest.raises(UnsupportedDataError, match="c/0/0"), ZarrIO(session.store, "r+") as io:
        zarr.create_array(io._file.store, name="x", data=VALUES, chunk_key_encoding={"name": "v2"})
    assert (content(session.store), session.has_uncommitted_changes) == before


def test_a_copy_that_fails_halfway_says_what_to_do(monkeypatch):
    session = repository().writable_session("main")
    write_arrays(session.store, x=VALUES)
    with pytest.raises(IncompleteStoreError, match="discard_changes"), ZarrIO(session.store, "r+") as io:
        io._file["x"][0] = 5
        monkeypatch.setattr(SessionPlace, "write", lambda *arguments: 1 / 0)


def test_a_session_that_has_moved_on_takes_no_stale_changes():
    committed(repo := repository(), partial(write_arrays, x=VALUES))
    session = repo.writable_session("main")
    with pytest.raises(StoreChangedError), ZarrIO(session.store, "r+") as io:
        io._file["x"][0] = 5
        zarr.open_group(session.store, mode="w").create_array("x", data=VALUES[:2])
    assert_array_equal(plain(session.store, "x"), VALUES[:2])
    with pytest.raises(ReadOnlyError, match="committed"), ZarrIO(session.store, "r+") as io:
        io._file["x"][0] = 5
        session.commit("too early")


def test_what_plain_zarr_adds_meanwhile_is_kept():
    committed(repo := repository(), partial(write_arrays, x=VALUES))
    session = repo.writable_session("main")
    with ZarrIO(session.store, "r+") as io:
        io._file.create_array("y", data=VALUES)
        zarr.create_array(session.store, name="z", data=VALUES)
    assert_array_equal([plain(session.store, name) for name in "xyz"], [VALUES] * 3)


def test_split_manifests_and_forks_of_the_callers():
    sizes = {icechunk.ManifestSplitCondition.AnyArray(): {icechunk.ManifestSplitDimCondition.Any(): 2}}
    splitting = icechunk.ManifestConfig(splitting=icechunk.ManifestSplittingConfig.from_dict(sizes))
    repo = repository(config=icechunk.RepositoryConfig(manifest=splitting))
    committed(repo, partial(write_arrays, x=ZarrDataIO(VALUES, chunks=(16, 1))))
    fork = (session := repo.writable_session("main")).fork()
    with ZarrIO(fork.store, "r+") as io:
        io._file["x"][0] = VALUES[1]
    session.merge(fork)
    store = repo.readonly_session(snapshot_id=session.commit("merged")).store
    assert_array_equal(plain(store, "x"), np.r_[VALUES[1:2], VALUES[1:]])


def random_edit(root, choose):
    """One change through zarr's API, which depends only on ``choose`` and on what the store holds."""
    name = choose.choice(["a", "c", "a/c"])
    if name == "a/c" and not isinstance(root.get("a"), zarr.Group):
        name = "a"
    node, kind = root.get(name), choose.random()
    if node is None and kind < 0.3:
        root.create_group(name)
    elif node is None:
        shape = [choose.randint(1, 9) for _ in range(choose.randint(1, 2))]
        root.create_array(name, data=np.full(shape, choose.randint(1, 99)), chunks=(3,) * len(shape))
    elif kind < 0.35:
        del root[name]
    elif isinstance(node, zarr.Array) and kind < 0.7:
        node.resize([choose.randint(1, 12) for _ in node.shape])
    elif isinstance(node, zarr.Array):
        node[choose.randrange(node.shape[0])] = choose.randint(1, 99)


@pytest.mark.parametrize("seed", range(3))
def test_any_series_of_edits_gives_what_it_does_on_a_disk(tmp_path, seed):
    def arrays(store):
        members = zarr.open_group(store, mode="r").members(max_depth=None)
        return {path: node[...].tolist() if isinstance(node, zarr.Array) else None for path, node in members}

    folder, session = write_arrays(tmp_path / "a.zarr"), (repo := repository()).writable_session("main")
    write_arrays(session.store)
    for turn in range(6):
        if random.Random(seed + turn).random() < 0.6 and session.has_uncommitted_changes:
            session.commit("so far")
            session = repo.writable_session("main")
        for store in folder, session.store:
            choose = random.Random(f"{seed} {turn}")
            with ZarrIO(store, "r+") as io:
                for _ in range(12):
                    random_edit(io._file, choose)
        assert arrays(session.store) == arrays(folder)
        assert verify(session.store) == []


def test_a_session_is_neither_an_amendment_nor_its_base(example_file, tmp_path):
    store = committed(repository(), small_file)
    for base, amendment in (store, tmp_path / "changes"), (example_file, repository().writable_session("main").store):
        with pytest.raises(DestinationError, match="use a branch"):
            open_nwb(base, amend=amendment)
    assert list(tmp_path.iterdir()) == []
