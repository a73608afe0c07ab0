"""On a real cluster of separate processes."""

import os
import pickle

import h5py
import pytest
import zarr

from hdmf_zarr import convert, verify
from hdmf_zarr.cli import main
from hdmf_zarr.errors import DestinationError, HdmfZarrWarning, SourceError, VerificationError
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.formats.zarr3.journal import UNFINISHED
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.folder import Folder
from hdmf_zarr.places.opening import open_place
from hdmf_zarr.plan import cluster
from hdmf_zarr.plan.planner import Changes, plan_changes
from hdmf_zarr.plan.tasks import ArrayPlan, Task
from tests.conversion.test_entry import spoil
from tests.servers.files import Interrupted, holds_noise, interrupt_at, small_file
from tests.support.archive import linking_file, raw_file
from tests.support.files import snapshot

distributed = pytest.importorskip("distributed")

SHAPE = {"rows": 24000, "columns": 500}
SHARDS = {"shard_bytes": 500_000}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    where = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, local_directory=tmp_path_factory.mktemp("dask"), **where
        ) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def large_file(tmp_path_factory):
    return small_file(tmp_path_factory.mktemp("large") / "large.nwb", chunk_rows=100, **SHAPE)


@pytest.fixture(scope="module")
def expected(large_file):
    convert(large_file, large_file.with_suffix(".zarr"), **SHARDS)
    return snapshot(large_file.with_suffix(".zarr"))


@pytest.fixture
def sent(monkeypatch):
    """The pickle of every call that goes to the cluster."""
    calls, submit = [], cluster.Cluster._submit
    monkeypatch.setattr(
        cluster.Cluster, "_submit", lambda self, call: (calls.append(call._pickled), submit(self, call))[1]
    )
    return calls


def test_an_nwb_file_converts_as_it_does_locally(client, example_file, example_store, tmp_path):
    convert(example_file, tmp_path / "out", client=client)
    assert snapshot(tmp_path / "out") == snapshot(example_store)


def test_tasks_own_whole_shards_and_carry_no_data(client, large_file, expected, tmp_path, sent, monkeypatch):
    written, write = [], Folder.write
    monkeypatch.setattr(Folder, "write", lambda self, key, parts: (written.append(key), write(self, key, parts)))
    convert(large_file, tmp_path / "out", client=client, **SHARDS)
    assert snapshot(tmp_path / "out") == expected
    tasks = [pickle.loads(call)[1][0] for call in sent]
    assert len(tasks) >= 8
    assert max(task.nbytes for task in tasks) <= 2 << 20
    assert sorted(job.key(coords) for task in tasks for job, coords in task.objects) == sorted(
        k for k in expected if "zarr.json" not in k
    )
    assert sum(map(len, sent)) < large_file.stat().st_size / 100
    assert not [key for key in written if key.startswith("data/c")]


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_the_result_is_the_same_when_a_worker_is_killed(client, large_file, expected, tmp_path):
    victims = list(client.run(os.getpid).values())[:1]

    def kill(done, total):
        if done > total / 5 and victims:
            os.kill(victims.pop(), 9)

    convert(large_file, tmp_path / "out", client=client, progress=kill, **SHARDS)
    assert not victims
    assert snapshot(tmp_path / "out") == expected
    client.wait_for_workers(2, timeout=120)


def test_what_was_begun_locally_is_finished_on_the_cluster(client, large_file, expected, tmp_path, sent):
    with pytest.raises(Interrupted):
        convert(large_file, tmp_path / "out", progress=interrupt_at(0.7), **SHARDS)
    convert(large_file, tmp_path / "out", client=client, resume=True, **SHARDS)
    assert snapshot(tmp_path / "out") == expected
    assert 0 < sum(pickle.loads(call)[1][0].nbytes for call in sent) < 0.4 * 24_000_000


def test_a_worker_s_error_is_raised_and_leaves_nothing(client, tmp_path):
    spoil(small_file(tmp_path / "a.nwb"), "damaged")
    with pytest.raises(SourceError, match=r"chunk \(7, 0\) of /data"):
        convert(tmp_path / "a.nwb", tmp_path / "out", client=client, compression="lz4")
    assert not (tmp_path / "out").exists()


def test_a_destination_that_workers_do_not_share_is_refused(client, tmp_path, monkeypatch):
    source = small_file(tmp_path / "a.nwb")
    with pytest.raises(DestinationError, match="workers cannot write"):
        convert(source, zarr.storage.MemoryStore(), client=client)
    # The same path leads to another folder for a worker that has a disk of its own.
    monkeypatch.setattr(Folder, "__reduce__", lambda self: (Folder, (str(tmp_path / "own disk"),)))
    with pytest.raises(DestinationError, match="do not see the same"):
        convert(source, tmp_path / "out", client=client)
    assert not (tmp_path / "out/zarr.json").exists()


def test_bucket_to_bucket(client, bucket, example_file, tmp_path):
    source = bucket.put("a.nwb", small_file(tmp_path / "a.nwb", rows=3000, columns=500, chunk_rows=500))
    convert(source, f"{bucket.url}/there", client=client, storage_options=bucket.options, shard_bytes=0)
    convert(source, f"{bucket.url}/here", shard_bytes=0)
    assert bucket.contents("there") == bucket.contents("here")
    assert holds_noise(f"{bucket.url}/there", rows=3000, columns=500)


def test_zip_files_and_hdf5_are_written_by_a_worker(client, tmp_path, sent):
    source = small_file(tmp_path / "a.nwb")
    convert(source, tmp_path / "a.zip", client=client)
    assert b"pack" in sent[-1]
    convert(tmp_path / "a.zip", tmp_path / "back.nwb", client=client)
    assert b"convert_one" in sent[-1]
    assert verify(tmp_path / "a.zip", source) == []
    assert holds_noise(tmp_path / "back.nwb")


def test_a_batch_gives_small_files_to_one_worker_and_spreads_large_ones(
    client, large_file, expected, tmp_path, sent, monkeypatch
):
    monkeypatch.setattr(cluster, "MAX_TASK_BYTES", 1 << 22)
    for seed in range(20):
        small_file(tmp_path / f"in/{seed:02}.nwb", seed)
    (tmp_path / "in/large.nwb").symlink_to(large_file)
    (tmp_path / "in/bad.nwb").write_text("garbage")
    with pytest.warns(HdmfZarrWarning, match="bad.nwb"):
        report = convert(tmp_path / "in", tmp_path / "out", client=client, **SHARDS)
    assert [outcome.status for outcome in report.outcomes] == ["converted"] * 20 + ["failed", "converted"]
    assert all(holds_noise(tmp_path / f"out/{seed:02}.nwb.zarr", seed) for seed in range(20))
    assert snapshot(tmp_path / "out/large.nwb.zarr") == expected
    assert sum(b"_attempt" in call for call in sent) == 21
    assert sum(b"run_task" in call for call in sent) >= 8


def test_the_command(client, tmp_path, monkeypatch, capsys, sent):
    monkeypatch.chdir(tmp_path)
    small_file(tmp_path / "in/a.nwb")
    for status in "converted", "skipped":
        assert main(["convert", "in", "out", "--scheduler", client.scheduler.address]) == 0
        assert status in capsys.readouterr().out
    assert len(sent) == 2
    assert holds_noise(tmp_path / "out/a.nwb.zarr")


@pytest.mark.parametrize("place", ["disk", "bucket"])
def test_a_task_that_outlives_its_conversion_writes_nothing(place, bucket, tmp_path):
    """Dask cannot stop a task that is running, whether it was cancelled or its worker was given up for dead."""
    storage = open_place(tmp_path if place == "disk" else bucket.url)
    storage.write(UNFINISHED, [b"first"])

    class Slow(ArrayPlan):
        def encode_object(self, coords, jobs):
            storage.write(UNFINISHED, [b"second"])
            storage.write(self.key(coords), [b"of the second"])
            yield b"of the first"

    with open_snapshot(small_file(tmp_path.with_suffix(".nwb")), Access()) as source:
        job, coords = next(iter(plan_changes(Changes(source.tree), storage.location).objects()))
        with pytest.raises(DestinationError):
            cluster.run_task(Task([(Slow(job.path, job.metadata, job.source), coords)]), storage, b"first", 1)
    assert storage.read(job.key(coords)) == b"of the second"
    assert {key for key, _ in storage.list("")} == {UNFINISHED, job.key(coords)}


def test_work_that_only_waited_at_a_dying_worker_does_not_fail(client):
    """Dask blames every task that a worker holds for its death."""
    client.run_on_scheduler(lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 0))
    try:
        programs = ["__import__('os')._exit(1)", *(f"{number} * 2" for number in range(12))]
        results = dict(cluster.Cluster(client).map(eval, programs))
    finally:
        client.run_on_scheduler(lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 3))
        client.wait_for_workers(2, timeout=120)
    assert "died" in str(results.pop(programs[0]))
    assert results == {f"{number} * 2": number * 2 for number in range(12)}


def test_workers_compare_the_values(client, large_file, tmp_path, sent):
    convert(large_file, tmp_path / "out", client=client, verify=True, **SHARDS)
    assert sum(b"_mismatches" in call for call in sent) > 1
    # Other values of the same size, under the old time, pass for the file that was converted.
    source = small_file(tmp_path / "in.nwb", chunk_rows=100, **SHAPE)
    with h5py.File(source, "r+") as file:
        file["plain"] = file["data"][:]
    convert(source, tmp_path / "other", client=client)
    status = source.stat()
    with h5py.File(source, "r+") as file:
        file["plain"][20000, 3] += 1
    os.utime(source, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(VerificationError, match=r"\[20000, 3\]"):
        convert(source, tmp_path / "other", client=client, verify=True, resume=True)


def test_a_batch_with_links_and_rules_is_the_same_as_locally(client, tmp_path):
    linking_file(tmp_path / "in/a.nwb", raw_file(tmp_path / "in/z.nwb"))
    options = {"rules": [{"type": "ElectricalSeries", "compression": "lz4"}], "exclude": "/units", "verify": True}
    assert not convert(tmp_path / "in", tmp_path / "out", client=client, dry_run=True, **options).failures
    assert all(
        each.is_verified for each in convert(tmp_path / "in", tmp_path / "out", client=client, **options).outcomes
    )
    convert(tmp_path / "in", tmp_path / "local", **options)
    assert snapshot(tmp_path / "out") == snapshot(tmp_path / "local")


@pytest.mark.parametrize("compression", ["small", "smallest"])
def test_layouts_chosen_by_trial_are_the_same_as_on_threads(client, large_file, tmp_path, compression):
    if compression == "smallest":
        pytest.importorskip("pcodec")
    convert(large_file, tmp_path / "threads", compression=compression, **SHARDS)
    convert(large_file, tmp_path / "cluster", compression=compression, client=client, **SHARDS)
    assert snapshot(tmp_path / "cluster") == snapshot(tmp_path / "threads")
