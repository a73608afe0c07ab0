"""Every entry point on URLs."""

import json
import tempfile
from datetime import UTC, datetime

import h5py
import numpy as np
import pytest
import zarr
from pynwb import NWBHDF5IO, NWBFile, TimeSeries

from hdmf_zarr import NWBZarrIO, convert, verify
from hdmf_zarr.cli import main
from hdmf_zarr.errors import (
    DamagedChunkError,
    DestinationError,
    ForbiddenLocationError,
    HdmfZarrWarning,
    IncompleteStoreError,
    NotFoundError,
    SourceError,
    StorageError,
)
from hdmf_zarr.model.attributes import encode_attributes
from hdmf_zarr.model.references import Reference
from tests.servers.files import holds_noise, noise, small_file, values_at
from tests.servers.s3 import ACCESS_KEY, SECRET_KEY
from tests.servers.web import WebServer
from tests.support.files import snapshot
from tests.support.oracle import assert_same_contents

CHUNKS = {"shard_bytes": 0}


def new_file(series=0):
    nwbfile = NWBFile("a session", "id", datetime(2020, 1, 1, tzinfo=UTC))
    for number in range(series):
        nwbfile.add_acquisition(TimeSeries(name=f"s{number}", data=np.arange(50.0), unit="V", rate=1.0 + number))
    nwbfile.add_trial(0.0, 1.0)
    return nwbfile


def test_a_store_reads_over_http(web, example_file, example_store, capsys):
    url = f"{web.url}/{example_store.name}"
    with NWBZarrIO(f"{url}?token=SECRET", "r") as io, NWBHDF5IO(example_file, "r") as original:
        assert io.is_remote()
        assert_same_contents(io, original)
        data = io.read().acquisition["lfp"].data
        assert "SECRET" not in f"{io!r} {io.source} {data!r} {data.store!r} {io.read()._repr_html_()}"
    assert verify(url, example_file) == []
    assert main(["info", url]) == 0
    assert "lfp" in capsys.readouterr().out


@pytest.mark.parametrize("series", [None, 1, 60])
def test_opening_takes_one_round_trip_and_no_listing(web, example_store, tmp_path, series):
    if series:
        with NWBZarrIO(example_store, "w") as io:
            io.write(new_file(series))
    web.hold(2)
    with NWBZarrIO(f"{web.url}/{example_store.name}", "r") as io:
        assert len(io.read().acquisition) >= (series or 1)
    assert web.round_trips == 1
    assert len(set(web.paths("GET"))) == len(web.requests) == 2


def test_a_bucket_that_may_not_be_listed_opens(web, example_store, tmp_path):
    web.missing_status = 403
    assert NWBZarrIO.read_nwb(f"{web.url}/{example_store.name}").identifier
    small_file(tmp_path / "blob")
    convert(f"{web.url}/blob", tmp_path / "out")
    assert holds_noise(tmp_path / "out")
    zarr.create_group(tmp_path / "old.zarr", zarr_format=2)["data"] = noise()
    zarr.consolidate_metadata(tmp_path / "old.zarr")
    assert holds_noise(f"{web.url}/old.zarr")


@pytest.mark.parametrize("name", ["absent.zarr", "absent.nwb", "absent.zip"])
def test_nothing_there_and_no_answer_are_told_apart(web, name):
    with pytest.raises(NotFoundError, match=name):
        values_at(f"{web.url}/{name}")
    for fault in 403, 503, "reset":
        web.reset()
        web.fail(fault)
        with pytest.raises(StorageError, match=name):
            values_at(f"{web.url}/{name}")


@pytest.mark.parametrize(("fault", "error"), [(403, StorageError), ("stall", StorageError), (404, DamagedChunkError)])
def test_a_chunk_that_does_not_come_is_never_a_fill_value(web, tmp_path, fault, error):
    convert(small_file(tmp_path / "a.nwb"), tmp_path / "a.zarr", **CHUNKS)
    web.fail(fault, "c.3.0")
    with pytest.raises(error, match=r"c\.3\.0"):
        values_at(f"{web.url}/a.zarr", storage_options={"timeout": 1, "retries": 1 if fault == "stall" else 0})


@pytest.mark.parametrize("name", ["a.nwb", "a.zarr"])
def test_values_are_right_through_faults_and_without_ranges(web, tmp_path, name):
    convert(small_file(tmp_path / "a.nwb", rows=4000), tmp_path / "a.zarr", shard_bytes=100_000)
    for number, fault in enumerate([503, "short", "reset", 429]):
        web.fail(fault, after=number, times=1)
    assert holds_noise(f"{web.url}/{name}", rows=4000)
    web.honours_ranges = False
    assert holds_noise(f"{web.url}/{name}", rows=4000)


def test_a_shard_that_was_replaced_is_not_read_by_its_old_index(web, tmp_path):
    convert(small_file(tmp_path / "a.nwb"), tmp_path / "a.zarr", shard_bytes=100_000)
    array = NWBZarrIO(f"{web.url}/a.zarr", "r", load_namespaces=False)._file["data"]
    assert np.array_equal(array[:50], noise()[:50])
    zarr.open_array(tmp_path / "a.zarr/data", mode="r+")[:50] = 1
    assert np.array_equal(array[50:], noise()[50:])


def test_writing_appending_and_replacing_in_a_bucket(bucket):
    url, options = f"{bucket.url}/a.nwb.zarr", {"storage_options": bucket.options}
    with NWBZarrIO(url, "w", **options) as io:
        io.write(new_file(2))
    with NWBZarrIO(url, "r+", **options) as io:
        nwbfile = io.read()
        nwbfile.add_trial(1.0, 2.0)
        nwbfile.add_acquisition(TimeSeries(name="added", data=[1, 2], unit="V", rate=1.0))
        io.write(nwbfile)
    nwbfile = NWBZarrIO(url, "r").read()
    assert nwbfile.trials.stop_time[:].tolist() == [1.0, 2.0]
    assert nwbfile.acquisition["added"].data[:].tolist() == [1, 2]
    with pytest.raises(DestinationError):
        NWBZarrIO(url, "w-")
    everything = b"".join(bucket.contents("a.nwb.zarr").values())
    assert ACCESS_KEY.encode() not in everything
    assert SECRET_KEY.encode() not in everything
    assert not bucket.keys("a.nwb.zarr/.hdmf-zarr")


def test_bucket_to_bucket_needs_no_local_copy(bucket, example_file, example_store, tmp_path, monkeypatch):
    source = bucket.put("a.nwb", example_file)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    convert(source, f"{bucket.url}/a.zarr")
    found, expected = bucket.contents("a.zarr"), snapshot(example_store)
    assert found.keys() == expected.keys()
    assert [key for key in found if found[key] != expected[key]] == ["zarr.json"]  # which names its origin
    assert bucket.front.paths("GET").count(f"/{bucket.name}/a.nwb") <= 8
    assert verify(example_store, source) == []


def test_the_chunks_of_a_remote_file_come_in_few_requests(web, tmp_path):
    source = small_file(tmp_path / "a.nwb", rows=12000, columns=500, chunk_rows=20)
    convert(f"{web.url}/a.nwb", tmp_path / "out")
    assert holds_noise(tmp_path / "out", rows=12000, columns=500)
    assert len(web.requests) < 30  # for 600 chunks
    assert sum(request.sent_bytes for request in web.requests) < 1.5 * source.stat().st_size


def test_an_interrupted_upload_never_opens_and_resumes(bucket, tmp_path):
    source, url = bucket.put("a.nwb", small_file(tmp_path / "a.nwb")), f"{bucket.url}/out"
    bucket.front.fail(503, r"c\.5\.0", method="PUT")
    with pytest.raises(StorageError, match=r"c\.5\.0"):
        convert(source, url, **CHUNKS)
    with pytest.raises(IncompleteStoreError):
        values_at(url)
    bucket.front.reset()
    convert(source, url, resume=True, **CHUNKS)
    assert [path for path in bucket.front.paths("PUT") if "data/c" in path] == [f"/{bucket.name}/out/data/c.5.0"]
    assert holds_noise(url)


def test_resuming_refuses_a_remote_source_with_another_etag(bucket, tmp_path):
    source, url = bucket.put("a.nwb", small_file(tmp_path / "a.nwb")), f"{bucket.url}/out"
    bucket.front.fail(403, r"c\.5\.0", times=1)
    with pytest.raises(StorageError):
        convert(source, url, **CHUNKS)
    bucket.put("a.nwb", bucket.get("a.nwb").replace(b"file 0", b"file 1"))
    with pytest.raises(SourceError, match="changed"):
        convert(source, url, resume=True, **CHUNKS)


def test_a_network_fault_under_hdf5_keeps_the_work_done(web, tmp_path):
    with h5py.File(tmp_path / "a.nwb", "w") as file:
        file.create_dataset("data", data=noise(rows=4000, columns=500), chunks=(500, 500), compression="lzf")
    with pytest.raises((StorageError, SourceError), match="403"):
        convert(f"{web.url}/a.nwb", tmp_path / "out", jobs=1, progress=lambda done, _: done and web.fail(403), **CHUNKS)
    assert (tmp_path / "out/data/c.0.0").exists()
    web.reset()
    convert(f"{web.url}/a.nwb", tmp_path / "out", resume=True, **CHUNKS)
    assert holds_noise(tmp_path / "out", rows=4000, columns=500)


@pytest.mark.parametrize(("key", "seed"), [(r"new/data/c\.5\.0", 1), ("changes", 1), (r"out/data/c\.5\.0", 0)])
def test_an_overwrite_that_stops_leaves_the_old_values_or_the_new(bucket, tmp_path, key, seed):
    url = f"{bucket.url}/out"
    convert(small_file(tmp_path / "old.nwb", seed=1, rows=450), url, **CHUNKS)
    bucket.front.fail(403, key, method="PUT")
    with pytest.raises((StorageError, IncompleteStoreError)):
        convert(small_file(tmp_path / "new.nwb"), url, overwrite=True, **CHUNKS)
    bucket.front.reset()
    if seed == 0:
        assert "zarr_format" not in json.loads(bucket.get("out/zarr.json"))  # so no other reader sees a mixture
        with pytest.warns(HdmfZarrWarning, match="recover"):
            assert holds_noise(url)
    assert main(["recover", url]) == 0
    assert holds_noise(url, seed, rows=450 if seed else 400)
    assert ("out/data/c.8.0" in bucket.keys("out")) == bool(seed)


def test_what_else_is_in_a_bucket_is_never_replaced(bucket, web, tmp_path):
    source = small_file(tmp_path / "a.nwb")
    bucket.put("notes/todo.zip", b"keep")
    for destination in f"{bucket.url}/notes", f"{bucket.url}/notes/todo.zip", bucket.url, f"{web.url}/out":
        with pytest.raises(DestinationError):
            convert(source, destination, overwrite=True)
    assert bucket.contents("notes") == {"todo.zip": b"keep"}
    assert bucket.keys() == ["notes/todo.zip"]


def test_an_external_link_of_a_remote_file_stays_on_its_host(web, tmp_path, monkeypatch):
    near = small_file(tmp_path / "site/near.nwb", seed=1)
    monkeypatch.chdir(small_file(tmp_path / "local/near.nwb", seed=2).parent)
    for name, target in ("relative", "near.nwb"), ("absolute", str(near)):
        with h5py.File(tmp_path / f"site/{name}.nwb", "w") as file:
            file["data"] = h5py.ExternalLink(target, "/data")
    convert(f"{web.url}/site/relative.nwb", tmp_path / "one")
    assert holds_noise(tmp_path / "one", seed=1)
    assert "/site/near.nwb" in web.paths()
    with pytest.raises(ForbiddenLocationError):
        convert(f"{web.url}/site/absolute.nwb", tmp_path / "two")
    convert(f"{web.url}/site/absolute.nwb", tmp_path / "two", allowed_locations=[near.parent])
    assert holds_noise(tmp_path / "two", seed=1)


@pytest.mark.parametrize("kind", ["virtual", "external"])
def test_a_remote_dataset_does_not_take_its_values_from_local_files(web, tmp_path, kind):
    private = small_file(tmp_path / "private.nwb")
    with h5py.File(tmp_path / "a.nwb", "w") as file:
        if kind == "external":
            file.create_dataset("data", (100,), "u1", external=[(str(private), 0, 100)])
        else:
            layout = h5py.VirtualLayout((400, 50), "int16")
            layout[:] = h5py.VirtualSource(str(private), "data", (400, 50))
            file.create_virtual_dataset("data", layout)
    with pytest.raises(ForbiddenLocationError):
        convert(f"{web.url}/a.nwb", tmp_path / "out")


def test_a_scheme_that_only_fsspec_knows_converts(tmp_path):
    fsspec, url = pytest.importorskip("fsspec"), f"memory://{tmp_path.name}"
    fsspec.filesystem("memory").pipe(f"{url}/in/a.nwb", small_file(tmp_path / "a.nwb").read_bytes())
    convert(f"{url}/in/a.nwb", f"{url}/one.zarr")
    assert holds_noise(f"{url}/one.zarr")
    assert [convert(f"{url}/in", f"{url}/out").outcomes[0].status for _ in range(2)] == ["converted", "skipped"]


def with_root_attributes(store, attributes):
    root = json.loads((store / "zarr.json").read_text())
    root["attributes"] |= attributes
    (store / "zarr.json").write_text(json.dumps(root))


@pytest.mark.parametrize("where", ["disk", "another host"])
@pytest.mark.parametrize("kind", ["link", "reference"])
def test_a_remote_store_reaches_elsewhere_only_when_allowed(web, tmp_path, where, kind):
    for name in "a.zarr", "b.zarr":
        convert(small_file(tmp_path / "a.nwb"), tmp_path / name)
    with WebServer(tmp_path) as other:
        target = str(tmp_path / "b.zarr") if where == "disk" else f"{other.url}/b.zarr"
        pointer = {"source": target, "path": "/data"}
        link, reference = (
            {"_LINKS": [{"name": "far", **pointer}]},
            encode_attributes({"far": Reference("/data", target)}, "/"),
        )
        with_root_attributes(tmp_path / "a.zarr", link if kind == "link" else reference)
        url, options = f"{web.url}/a.zarr", {"storage_options": {"headers": {"X-Token": "SECRET"}}}
        with pytest.raises(ForbiddenLocationError):
            NWBZarrIO(url, "r", load_namespaces=False).resolve_ref(pointer)
        with pytest.raises(ForbiddenLocationError):
            convert(url, tmp_path / "out")
        assert not other.requests
        io = NWBZarrIO(url, "r", load_namespaces=False, allowed_locations=[target], **options)
        assert np.array_equal(io.resolve_ref(pointer)[1][:], noise())
        convert(url, tmp_path / "out", allowed_locations=[target], **options)
        assert not any("x-token" in request.headers for request in other.requests)
