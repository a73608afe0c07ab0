"""One call for every format and place."""

import pickle
import shutil

import h5py
import numpy as np
import pynwb
import pytest
from hdmf.backends.hdf5 import H5DataIO
from pynwb import NWBHDF5IO

from hdmf_zarr import NWBZarrIO, convert, index_hdf5, open_nwb, verify
from hdmf_zarr.cli import main
from hdmf_zarr.errors import InvalidStoreError, NotFoundError, ReadOnlyError, StoreChangedError
from tests.formats.zarr2.stores import from_hdf5
from tests.support.files import nwbfile_with, save, series
from tests.support.hdf5 import hdf5_file
from tests.support.oracle import assert_same_contents, contents

NAMES = ["a.nwb", "no suffix", "a.zarr", "a.zarr.zip", "old.zarr", "a.index", "a.lindi.json"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("anything")
    nwbfile = nwbfile_with(raw := series("raw"))
    nwbfile.add_trial_column("words", "some text", index=True)
    nwbfile.add_trial(0.0, 1.0, timeseries=[raw], words=["é", "b"])
    source = save(nwbfile, folder / "a.nwb")
    shutil.copy(source, folder / "no suffix")
    from_hdf5(source, folder / "old.zarr")
    for name in NAMES[2:4]:
        convert(source, folder / name)
    for name in NAMES[5:]:
        index_hdf5(source, folder / name)
    return folder


@pytest.fixture(scope="module")
def expected(files):
    with NWBHDF5IO(files / "a.nwb", "r") as io:
        return contents(io.read_builder())


@pytest.fixture(params=["disk", "web"])
def place(request, files):
    if request.param == "disk":
        return str(files)
    (web := request.getfixturevalue("web")).root = files
    return web.url


@pytest.mark.parametrize("name", NAMES)
def test_every_format_reads_alike_in_every_place(place, name, expected, capsys):
    with open_nwb(f"{place}/{name}") as io:
        assert isinstance(io, NWBZarrIO)
        assert_same_contents(io, expected)
        nwbfile = io.read()
        assert nwbfile.trials["timeseries"][0][0].timeseries is nwbfile.acquisition["raw"]
    assert list(nwbfile.trials["words"][0]) == ["é", "b"]
    assert pickle.loads(pickle.dumps(nwbfile.acquisition["raw"].data))[:].tolist() == [1, 2, 3]
    assert main(["info", f"{place}/{name}"]) == 0
    assert "raw/  [TimeSeries]" in capsys.readouterr().out


def test_hdf5_in_a_bucket(files, bucket, expected):
    bucket.put("a.nwb", (files / "a.nwb").read_bytes())
    with open_nwb(f"{bucket.url}/a.nwb") as io:
        assert_same_contents(io, expected)


@pytest.mark.parametrize("has_read", ["nothing", "builders", "containers"])
@pytest.mark.parametrize(("writer", "name"), [(NWBZarrIO, "out.zarr"), (NWBHDF5IO, "out.nwb")])
def test_hdf5_exports_like_any_other(place, files, tmp_path, has_read, writer, name, expected):
    with open_nwb(f"{place}/a.nwb") as source, writer(tmp_path / name, "w") as io:
        nwbfile = source.read() if has_read == "containers" else None
        if has_read == "builders":
            source.read_builder()
        if nwbfile:
            nwbfile.add_acquisition(series("added", [7.0]))
        io.export(source, nwbfile, {"link_data": writer is NWBZarrIO})
    with open_nwb(tmp_path / name) as io:
        found = contents(io.read_builder())
        assert_same_contents({key: value for key, value in found.items() if "/added" not in key}, expected)
        assert not nwbfile or io.read().acquisition["added"].data[0] == 7
    assert nwbfile or name == "out.nwb" or verify(tmp_path / name, against=files / "a.nwb") == []


def test_other_ways_to_hdf5_are_as_they_were(files):
    assert not NWBZarrIO.can_read(files / "a.nwb")
    with pynwb.read_nwb(files / "a.nwb").read_io as io:
        assert isinstance(io, NWBHDF5IO)
    with pytest.raises(InvalidStoreError, match="open_nwb"):
        NWBZarrIO(files / "a.nwb", "r")


def test_hdf5_validates_and_is_only_read(place):
    with open_nwb(f"{place}/a.nwb") as io:
        assert pynwb.validate(io=io) == []
        data = io.read().acquisition["raw"].data
        assert (data.attrs["unit"], data.chunks) == (io.read().acquisition["raw"].unit, (3,))
        with pytest.raises(ReadOnlyError, match="only read"):
            data[0] = 5


@pytest.mark.filterwarnings("ignore:No cached namespaces")
@pytest.mark.parametrize(
    ("marks", "cause"), [({}, "no text as its nwb_version"), ({"nwb_version": "1.0.5"}, "is 1.0.5")]
)
def test_a_file_that_is_not_nwb_2_says_so(tmp_path, marks, cause):
    path = hdf5_file(tmp_path / "a.h5", lambda file: file.attrs.update(marks))
    with open_nwb(path) as io, pytest.raises(InvalidStoreError, match=rf"a\.h5 .*{cause}"):
        io.read()
    h5py.File(path, "w").close()  # it has let go of the file


def test_mistakes(tmp_path, files):
    with pytest.raises(NotFoundError, match=r"gone\.nwb"):
        open_nwb(tmp_path / "gone.nwb")
    with pytest.raises(TypeError, match="only reads"):
        open_nwb(files / "a.nwb", "r")
    with pytest.raises(TypeError, match="takes no mode"):
        open_nwb(files / "a.zarr", mode="w")


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A movie of 50,000 chunks, and 40 series whose metadata lies far apart."""
    folder, movie = tmp_path_factory.mktemp("large"), np.arange(50_000 * 64, dtype="u4").reshape(-1, 8, 8)
    members = [series(f"sweep{n}", np.full(60_000, n, "f8")) for n in range(40)]
    save(nwbfile_with(series("movie", H5DataIO(movie, chunks=(1, 8, 8))), *members), folder / "a.nwb")
    return folder


def traffic(web):
    return len(web.requests), sum(request.sent_bytes for request in web.requests)


def test_opening_and_one_frame_fetch_little(large, web, capsys):
    web.root = large
    with open_nwb(f"{web.url}/a.nwb") as io:
        data = io.read().acquisition["movie"].data
        assert traffic(web)[1] < (large / "a.nwb").stat().st_size / 4
        web.reset()
        assert (data.chunks, data.attrs["resolution"], data[31_234][0, 1]) == ((1, 8, 8), -1, 31_234 * 64 + 1)
    assert traffic(web)[0] <= 4
    assert traffic(web)[1] < 150_000
    web.reset()
    assert main(["info", f"{web.url}/a.nwb", "--depth", "2"]) == 0
    assert "movie/" in capsys.readouterr().out  # an array's stored size would take its whole list of chunks
    assert traffic(web)[1] < (large / "a.nwb").stat().st_size / 4


def test_from_a_cache_it_takes_one_request_until_the_file_changes(large, web, tmp_path):
    def read():
        web.reset()
        with open_nwb(f"{web.url}/a.nwb", cache=tmp_path / "cache") as io:
            found = io.read().acquisition
            return found["movie"].data[40_000][0, 0], found["sweep7"].data[5], found["sweep7"].description

    shutil.copy(large / "a.nwb", tmp_path)
    assert read() == read() == (40_000 * 64, 7, "no description")
    assert len(web.requests) == 1
    with h5py.File(tmp_path / "a.nwb", "r+") as file:
        file["acquisition/sweep7/data"][5], file["acquisition/sweep7"].attrs["description"] = 8, "new"
    assert read() == (40_000 * 64, 8, "new")


def test_a_file_that_has_changed_since_it_was_opened_is_refused(large, web, tmp_path):
    path = shutil.copy(large / "a.nwb", tmp_path)
    with open_nwb(f"{web.url}/a.nwb") as far, open_nwb(path) as near:
        movies = [io.read().acquisition["movie"].data for io in (far, near)]
    with h5py.File(path, "r+") as file:
        file["more"] = np.arange(10_000)
    for movie in movies:
        with pytest.raises(StoreChangedError, match=r"a\.nwb has changed"):
            movie[20_000]
