"""Indexes and sources behind URLs."""

import json
import os
import shutil

import numpy as np
import pytest

from hdmf_zarr import ZarrIO, convert, index_hdf5, verify
from hdmf_zarr.errors import ForbiddenLocationError, HdmfZarrWarning, NotFoundError, SourceError, StoreChangedError
from hdmf_zarr.formats.index.container import Container
from hdmf_zarr.formats.table import INDEX_SIGNATURE
from hdmf_zarr.places.file import LocalFile
from tests.indexing import layouts
from tests.indexing.layouts import as_h5py_reads, as_index_reads, assert_same
from tests.servers.s3 import ACCESS_KEY, SECRET_KEY
from tests.servers.web import WebServer
from tests.support.files import load
from tests.support.hdf5 import hdf5_file

pytestmark = pytest.mark.filterwarnings("ignore:.*fsspec does not")
both_formats = pytest.mark.parametrize("name", ["a.index", "a.lindi.json"])
MOVIE = np.arange(2000 * 1024, dtype="u2").reshape(2000, 1024)


def movie(path, values=MOVIE):
    return hdf5_file(path, lambda file: file.create_dataset("x", data=values, chunks=(1, 1024)))


def header_of(path):
    data = path.read_bytes()
    return Container(LocalFile(str(path)), data).header() if data.startswith(INDEX_SIGNATURE) else json.loads(data)


@both_formats
def test_from_bucket_to_bucket_with_an_etag_and_no_credentials(bucket, example_file, tmp_path, name):
    source, index = bucket.put("raw/a.nwb", example_file), f"{bucket.url}/indexes/{name}"
    index_hdf5(source, index, storage_options=bucket.options)
    assert bucket.keys() == [f"indexes/{name}", "raw/a.nwb"]
    assert verify(index, against=example_file, storage_options=bucket.options) == []
    (tmp_path / name).write_bytes(bucket.get(f"indexes/{name}"))
    header = header_of(tmp_path / name)
    (noted,) = header.get("hdmf_zarr", header)["sources"]
    assert noted["location"] == "../raw/a.nwb"
    assert len(noted["etag"].strip('"')) == 32
    assert not [secret for secret in (ACCESS_KEY, SECRET_KEY) if secret in json.dumps(header)]
    assert load(index).identifier == "example-0"
    convert(tmp_path / name, tmp_path / "a.zarr", index_source=example_file)
    assert verify(tmp_path / "a.zarr", against=example_file) == []


@both_formats
def test_credentials_in_a_url_are_left_out(web, tmp_path, name):
    movie(tmp_path / "a.h5", MOVIE[:5])
    url = web.url.replace("://", "://me:hunter22@") + "/a.h5?token=opensesame"
    with pytest.warns(HdmfZarrWarning, match="credentials") as caught:
        index_hdf5(url, tmp_path / name)
    text = json.dumps(header_of(tmp_path / name)) + str([str(warning.message) for warning in caught])
    assert f"{web.url}/a.h5" in text
    assert "hunter22" not in text
    assert "opensesame" not in text
    web.reset()
    assert_same(as_index_reads(tmp_path / name, index_source=url), as_h5py_reads(tmp_path / "a.h5"))
    assert {request.query for request in web.requests} == {"token=opensesame"}


@both_formats
@pytest.mark.parametrize("fill", [layouts.numbers, layouts.only_hdf5_reads])
def test_an_index_made_on_disk_is_served_with_its_source(web, tmp_path, name, fill):
    index_hdf5(source := hdf5_file(tmp_path / "a.h5", fill), tmp_path / name)
    assert_same(as_index_reads(f"{web.url}/{name}"), as_h5py_reads(source))


def test_requests_are_few_and_neighbours_come_together(web, example_file, tmp_path):
    shutil.copy(example_file, tmp_path / "a.nwb")
    movie(tmp_path / "a.h5")
    for name in "a.nwb", "a.h5":
        index_hdf5(f"{web.url}/{name}", tmp_path / f"{name}.index", source_location=name)
    web.reset()
    assert len(load(f"{web.url}/a.nwb.index").trials) == 4
    assert web.round_trips <= 3
    with ZarrIO(f"{web.url}/a.h5.index", "r") as io:
        for rows in slice(500, 1500), slice(1500, 1900, 2), [1901, 1907, 1903]:
            web.reset()
            np.testing.assert_array_equal(io._file["x"][rows], MOVIE[rows])
            assert len(web.requests) == 1
        web.reset()
        assert io._file["x"][1990, 3] == MOVIE[1990, 3]
        assert [request.sent_bytes for request in web.requests] == [2048]


@both_formats
def test_another_etag_is_an_error_before_and_after_opening(web, tmp_path, name):
    source = movie(tmp_path / "a.h5")
    index_hdf5(f"{web.url}/a.h5", tmp_path / name)
    with ZarrIO(tmp_path / name, "r") as io:
        os.utime(source, (1, 1))
        with pytest.raises(StoreChangedError, match=r"a\.h5"):
            io._file["x"][1500]
    with pytest.raises(SourceError, match="ETag"):
        ZarrIO(tmp_path / name, "r")
    source.unlink()
    with pytest.raises(NotFoundError, match=r"a\.h5"):
        ZarrIO(tmp_path / name, "r")


@both_formats
@pytest.mark.parametrize("is_local", [True, False])
def test_a_remote_index_reaches_local_files_and_other_hosts_only_if_allowed(web, tmp_path, name, is_local):
    source = movie(tmp_path / "a.h5", MOVIE[:5])
    with WebServer(tmp_path) as other:
        place = str(tmp_path) if is_local else other.url
        index_hdf5(source, tmp_path / name, source_location=f"{place}/a.h5")
        with pytest.raises(ForbiddenLocationError, match="allowed_locations"):
            ZarrIO(f"{web.url}/{name}", "r")
        assert not other.requests
        assert_same(as_index_reads(f"{web.url}/{name}", allowed_locations=[place]), as_h5py_reads(source))


@pytest.mark.parametrize("name", ["virtual", "external", "linked"])
def test_a_remote_source_does_not_lead_hdf5_to_local_files(web, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    hdf5_file(tmp_path / "a.h5", layouts.elsewhere)
    shape = [205, 121] if name == "virtual" else [203, 121]
    array = {"zarr_format": 2, "shape": shape, "chunks": shape, "dtype": "<i4", "order": "C"}
    link = {"link_type": "hdf5_dataset", "url": "a.h5", "name": name}
    refs = {
        ".zgroup": {"zarr_format": 2},
        "x/.zarray": array | {"compressor": None, "fill_value": 0},
        "x/.zattrs": {"_EXTERNAL_ARRAY_LINK": link},
    }
    (tmp_path / "a.lindi.json").write_text(json.dumps({"refs": refs}))
    assert as_index_reads(tmp_path / "a.lindi.json")["x"] == as_h5py_reads("a.h5")[name]
    with pytest.raises((ForbiddenLocationError, SourceError), match=r"local files|another file"):
        as_index_reads(f"{web.url}/a.lindi.json")
