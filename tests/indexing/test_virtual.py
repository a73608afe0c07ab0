"""HDF5 files in an Icechunk repository, as references to their chunks."""

import os
import shutil
import time
import zlib
from email.utils import parsedate_to_datetime
from functools import partial

import h5py
import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal
from zarr.core.sync import sync
from zarr.storage import MemoryStore

from hdmf_zarr import NWBZarrIO, ZarrIO, convert, index_hdf5, verify
from hdmf_zarr.errors import DamagedChunkError, DestinationError, SourceError
from hdmf_zarr.example import example_nwbfile
from tests.indexing import layouts
from tests.indexing.layouts import VALUES, as_h5py_reads, as_index_reads, assert_same
from tests.servers.s3 import ACCESS_KEY, SECRET_KEY
from tests.support.files import load, rich_nwbfile, save
from tests.support.hdf5 import hdf5_file
from tests.support.repositories import committed, content, icechunk, repository

pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning", "ignore::FutureWarning")


def referring_to(prefix, store, credentials):
    config = icechunk.RepositoryConfig.default()
    config.set_virtual_chunk_container(icechunk.VirtualChunkContainer(prefix, store))
    return repository(config=config, authorize_virtual_chunk_access={prefix: credentials})


@pytest.fixture
def repo(tmp_path):
    store = icechunk.local_filesystem_store(str(tmp_path))
    return referring_to(f"{tmp_path.as_uri()}/", store, icechunk.credentials.LocalFileSystemAccess)


def aged(folder):
    """Indexing waits for the second to end in which a file was written."""
    for path in folder.iterdir():
        os.utime(path, (time.time() - 100,) * 2)


def one_array(path, values=VALUES):
    return hdf5_file(path, lambda file: file.create_dataset("x", data=values, chunks=(64, 121)))


def virtual_arrays(store):
    arrays = zarr.open_group(store, mode="r").arrays()
    kinds = {name: store.session.chunk_type(f"/{name}", [0] * array.ndim) for name, array in arrays}
    return {name for name, kind in kinds.items() if kind == icechunk.ChunkType.virtual}


def awkward(file):
    noise = np.random.default_rng(0).integers(0, 255, 3 * 1_200_007, "u1")
    file["prime"], file["long_rows"] = noise[:1_200_007], noise.reshape(3, -1)
    file["swapped_rows"] = layouts.ROWS.astype(layouts.ROWS.dtype.newbyteorder(">"))
    file.create_dataset("swapped", data=VALUES.astype(">i2"), chunks=(16, 50), compression="gzip", shuffle=True)
    cut = file.create_dataset("cut", data=VALUES, chunks=(100, 121), compression="gzip")
    cut.id.write_direct_chunk((200, 0), zlib.compress(VALUES[200:].tobytes()))


@pytest.mark.parametrize(
    ("fill", "referred"),
    [
        (layouts.numbers, "contiguous big_endian flags enum gzip shuffled checksummed all_three masked shrunk"),
        (layouts.only_hdf5_reads, ""),
        (layouts.plugins, "Zstd Blosc"),
        (layouts.other_types, "rows chunked_rows"),
        (layouts.elsewhere, "linked"),
        (awkward, "prime long_rows swapped cut"),
    ],
)
def test_every_layout_reads_as_in_h5py(repo, tmp_path, monkeypatch, fill, referred):
    monkeypatch.chdir(tmp_path)
    source = hdf5_file(tmp_path / "a b#1%.h5", fill)
    aged(tmp_path)
    store = committed(repo, partial(index_hdf5, source))
    assert_same(as_index_reads(store), as_h5py_reads(source))
    assert virtual_arrays(store) >= set(referred.split())
    with h5py.File(source) as file:
        for name, array in zarr.open_group(store, mode="r").arrays():
            if not file[name].dtype.hasobject and file[name].dtype.kind != "S":
                assert_array_equal(array[...], file[name][()], err_msg=name)


@pytest.mark.parametrize("index", [None, "a.index", "a.lindi.json"])
def test_an_nwb_file_gets_versions_without_a_copy(repo, tmp_path, index):
    source = save(example_nwbfile(2) if index else rich_nwbfile(), tmp_path / "a.nwb")
    aged(tmp_path)
    before = source.read_bytes()
    if index:
        index_hdf5(source, tmp_path / index)
    first = committed(repo, partial(index_hdf5, tmp_path / index if index else source))
    assert first.session.chunk_type("/acquisition/lfp/data", [0, 0]) == icechunk.ChunkType.virtual
    session = repo.writable_session("main")
    with NWBZarrIO(session.store, "r+") as io:
        nwbfile = io.read()
        nwbfile.units.add_column("quality", "curated", data=list("abcde"))
        nwbfile.acquisition["lfp"].data[0] = 7
        io.write(nwbfile)
    session.commit("curated")
    convert(session.store, tmp_path / "b.zarr")
    assert list(load(tmp_path / "b.zarr").units["quality"][:]) == list("abcde")
    old, new = (zarr.open_array(store, path="acquisition/lfp/data")[:] for store in (first, session.store))
    assert (new[0] == 7).all() and (new[1:] == old[1:]).all()
    assert verify(first, against=source) == verify(session.store) == [] and source.read_bytes() == before


@pytest.mark.parametrize("name", ["a.index", "a.lindi.json"])
def test_what_an_index_leaves_to_hdf5_is_not_copied_either(repo, tmp_path, name):
    source = one_array(tmp_path / "a.h5")
    aged(tmp_path)
    index_hdf5(source, tmp_path / name, num_dataset_chunks_threshold=1)
    store = committed(repo, partial(index_hdf5, tmp_path / name))
    assert virtual_arrays(store) == {"x"}
    assert_array_equal(zarr.open_array(store, path="x")[:], VALUES)


def test_a_change_to_the_source_is_an_error_even_at_once(repo, tmp_path):
    store = committed(repo, partial(index_hdf5, source := one_array(tmp_path / "a.h5")))
    with h5py.File(source, "r+") as file:
        file["x"][0, 0] = 99
    with pytest.raises(SourceError, match=r"a\.h5"):
        as_index_reads(store)
    with pytest.raises(icechunk.IcechunkError, match="has changed"):
        zarr.open_array(store, path="x")[:]
    assert [fault.path for fault in verify(store)] == ["/x"]


def test_an_older_file_a_missing_file_and_a_missing_reference_are_errors(repo, tmp_path):
    source = one_array(tmp_path / "a.h5")
    aged(tmp_path)
    store = committed(repo, partial(index_hdf5, source))
    sync((changed := repo.writable_session("main").store).delete("x/c/1/0"))
    with pytest.raises(DamagedChunkError, match="missing"):
        as_index_reads(changed)
    os.utime(one_array(source, VALUES + 1), (1e9, 1e9))
    with pytest.raises(SourceError, match="has changed"):
        as_index_reads(store)
    source.unlink()
    with pytest.raises(SourceError, match=r"a\.h5"):
        as_index_reads(store)


def test_refusals_leave_the_session_as_it_was(repo, tmp_path):
    source = one_array(tmp_path / "a.h5")
    aged(tmp_path)
    unauthorized = repo.reopen(authorize_virtual_chunk_access={})
    for other, error, words in (
        (repository(), DestinationError, "container"),
        (unauthorized, SourceError, "cannot read"),
    ):
        with pytest.raises(error, match=words):
            index_hdf5(source, (session := other.writable_session("main")).store)
        assert not session.has_uncommitted_changes
    with pytest.raises(DestinationError, match="only Icechunk"):
        index_hdf5(source, MemoryStore())
    index_hdf5(source, (session := repo.writable_session("main")).store)
    before = content(session.store)
    for overwrite, words in (False, "already exists"), (True, "commit or discard"):
        with pytest.raises(DestinationError, match=words):
            index_hdf5(source, session.store, overwrite=overwrite)
    assert content(session.store) == before
    session.commit("first")
    with ZarrIO(committed(repo, partial(index_hdf5, source, overwrite=True)), "r") as io:
        assert_array_equal(io._file["x"][:], VALUES)


def test_a_file_in_a_bucket_is_held_to_its_etag(bucket, tmp_path):
    url = bucket.put("raw/a b.h5", one_array(tmp_path / "a.h5"))
    service = icechunk.s3_store("us-east-1", bucket.front.url, allow_http=True, force_path_style=True)
    credentials = icechunk.Credentials.S3(
        icechunk.s3_static_credentials(access_key_id=ACCESS_KEY, secret_access_key=SECRET_KEY)
    )
    store = committed(
        referring_to(f"{bucket.url}/", service, credentials), partial(index_hdf5, url, storage_options=bucket.options)
    )
    assert verify(store, against=tmp_path / "a.h5") == []
    bucket.put("raw/a b.h5", one_array(tmp_path / "a.h5", VALUES + 1))
    with pytest.raises(SourceError, match="has changed"):
        as_index_reads(store)


def honouring_conditions(request, status, headers, body):
    """To the letter: Icechunk sends an ETag without its quotes, which is then another."""
    is_met = request.headers.get("if-match", headers["etag"]) == headers["etag"]
    if since := request.headers.get("if-unmodified-since"):
        is_met = parsedate_to_datetime(headers["last-modified"]) <= parsedate_to_datetime(since)
    return (status, headers, body) if is_met else (412, {}, b"")


def test_a_local_copy_is_indexed_for_a_web_server(web, tmp_path):
    (tmp_path / "here").mkdir()
    shutil.copy(source := one_array(tmp_path / "here" / "a.h5"), web.root / "a.h5")
    repo = referring_to(f"{web.url}/", icechunk.http_store({"allow_http": "true"}), icechunk.credentials.HttpAccess)
    with pytest.raises(SourceError, match="would go unnoticed"):
        index_hdf5(source, repo.writable_session("main").store, source_location=f"{web.url}/a.h5")
    web.rewrite = honouring_conditions
    store = committed(repo, partial(index_hdf5, source, source_location=f"{web.url}/a.h5"))
    assert store.session.all_virtual_chunk_locations()[0] == f"{web.url}/a.h5"
    assert verify(store, against=source) == []
    os.utime(one_array(web.root / "a.h5", VALUES + 1), (time.time() + 1,) * 2)
    with pytest.raises(SourceError, match="has changed"):
        as_index_reads(store)
    with pytest.raises(SourceError, match="not a copy"):
        index_hdf5(source, repo.writable_session("main").store, source_location=f"{web.url}/a.h5", overwrite=True)
