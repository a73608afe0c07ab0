"""What earlier releases stored, pickled and offered. ``pin.py`` made each archive; never make one again."""

import json
import pickle
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from hdmf_zarr import verify
from hdmf_zarr.cli import main
from hdmf_zarr.errors import StoreChangedError
from tests.released import jobs, parcels
from tests.released.surface import surface
from tests.servers.web import WebServer
from tests.support.files import load

pytestmark = pytest.mark.filterwarnings("ignore")
ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))
#: Jobs with arrays whose default compression has changed since. With that one choice put back, no byte may differ.
BETTER_COMPRESSED = ("made.index", "written.zarr", "edited.zarr")
#: Defaults that have changed since, and what they are now. Neither gives other values.
NEW_DEFAULTS = {"cache_bytes_limit = 10000000": "cache_bytes_limit = None"}


def chunk_bytes(path):
    return sum(len(data) for key, data in jobs.contents(path).items() if not key.endswith("zarr.json"))


class Release:
    def __init__(self, archive, folder):
        with tarfile.open(archive) as opened:
            opened.extractall(folder, filter="data")
        self.name = archive.name.partition(".")[0]
        self.folder, self.facts = folder, json.loads((folder / "pinned.json").read_text())

    def parcels(self, url="http://pinned.invalid"):
        here = parcels.whereabouts(self.folder, url)
        return {path.name: parcels.relocated(path.read_bytes(), here) for path in (self.folder / "pickles").iterdir()}


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.name.partition(".")[0])
def archive(request):
    return request.param


@pytest.fixture(scope="module")
def release(archive, tmp_path_factory):
    return Release(archive, tmp_path_factory.mktemp("release"))


def test_no_public_name_argument_or_flag_has_gone(release):
    lines = release.facts["surface"]
    for old, new in NEW_DEFAULTS.items():
        lines = [line.replace(old, new) for line in lines]
    assert sorted(set(lines) - set(surface())) == []


@pytest.mark.parametrize("name", ["store.zarr", "store.zarr.zip", "source.index", "source.lindi.json"])
def test_what_it_stored_equals_its_source(release, name):
    assert verify(release.folder / name, against=release.folder / "source.nwb") == []
    assert len(load(release.folder / name).epochs) == 2


def test_a_write_that_it_left_in_its_journal_is_read_and_recovered(archive, tmp_path):
    store = Release(archive, tmp_path).folder / "journal.zarr"
    assert (load(store).acquisition["lfp"].data[0] == 77).all()
    assert (main(["recover", str(store)]), verify(store)) == (0, [])
    assert (load(store).acquisition["lfp"].data[0] == 77).all()


@pytest.mark.parametrize("name", jobs.JOBS)
def test_each_job_stores_the_same_bytes(release, name, tmp_path, monkeypatch):
    today = None
    if name in BETTER_COMPRESSED and release.name == "323101d":
        if name.endswith(".zarr"):  # an index only plans the compression of what it leaves in its source
            jobs.run(name, release.folder, today := tmp_path / f"today's {name}")
        monkeypatch.setattr("hdmf_zarr.plan.layout.default_compressors", jobs.first_default_compressors)
    jobs.run(name, release.folder, tmp_path / name)
    if today:
        assert verify(today, against=tmp_path / name) == []
        assert chunk_bytes(today) <= chunk_bytes(tmp_path / name)
    found, pinned = jobs.digests(tmp_path / name, release.facts.get("store format", 1)), release.facts["digests"][name]
    assert found["layout"] == pinned["layout"]
    if jobs.compressors_digest() != release.facts["compressors"] and name != "none.zarr":
        pytest.skip("the layout is the same, but these releases of the compressors give other bytes")
    assert found["bytes"] == pinned["bytes"]


def test_its_pickles_read_the_same_and_pickle_again(release):
    with WebServer(release.folder) as web:
        things = {name: pickle.loads(parcel) for name, parcel in release.parcels(web.url).items()}
        for found in things, pickle.loads(pickle.dumps(things)):
            assert {name: parcels.reading(thing) for name, thing in found.items()} == release.facts["readings"]


@pytest.mark.parametrize("name", ["store.zarr, nodes", "ZarrReader"])
def test_a_pickle_loads_in_a_process_that_has_imported_nothing(release, name):
    program = "import pickle, sys; assert len(pickle.load(sys.stdin.buffer)[0])"
    subprocess.run([sys.executable, "-c", program], input=release.parcels()[name], check=True)


@pytest.mark.parametrize("name", ["store.zarr", "store.zarr.zip"])
def test_a_pickle_notices_that_its_store_was_replaced(archive, name, tmp_path):
    parcel = Release(archive, tmp_path).parcels()[f"{name}, nodes"]
    assert main(["convert", str(tmp_path / "source.nwb"), str(tmp_path / name), "--overwrite", "--chunk-size=99"]) == 0
    with pytest.raises(StoreChangedError):
        pickle.loads(parcel)[0][...]
