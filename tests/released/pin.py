"""Pin the installed release: ``python -m tests.released.pin NAME`` writes ``NAME.tar.xz`` beside this file."""

import json
import os
import pickle
import shutil
import sys
import tarfile
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np

from hdmf_zarr import NWBZarrIO, convert, index_hdf5
from hdmf_zarr.errors import IncompleteStoreError
from hdmf_zarr.formats.zarr3.documents import FORMAT_VERSION
from tests.formats.zarr2.stores import from_hdf5
from tests.released import jobs, parcels
from tests.released.surface import surface
from tests.samples.groups import cloud, write_group
from tests.servers.web import WebServer
from tests.support.files import nwbfile_with, rich_nwbfile, save, series

# An archive keeps whole seconds, and indexes and pickles record times.
TIME = 1_700_000_000


def set_times(folder):
    for path in [folder, *folder.rglob("*")]:
        os.utime(path, (TIME, TIME))


def write_files(folder):
    source = save(rich_nwbfile(), folder / "source.nwb")
    set_times(folder)
    for name in "store.zarr", "store.zarr.zip", "journal.zarr":
        convert(source, folder / name)
    shutil.copy(folder / "store.zarr.zip", folder / "packed")
    for name in "source.index", "source.lindi.json":
        index_hdf5(source, folder / name, source_location=source.name)
    from_hdf5(source, folder / "v2.zarr")
    leave_a_journal(folder / "journal.zarr")
    link_to_hdf5(folder / "linking.zarr")
    for number in range(2):
        write_group(folder / f"samples/{number}.zarr", cloud(number), {"speed": 30.5}, zarr_format=3 - number)
    parcels.zip_folder(folder / "samples")
    set_times(folder)


def leave_a_journal(store):
    """A change that counts, and of which no chunk is in place."""
    rename = os.replace

    def failing(source, target):
        if "/lfp/" in str(target):
            raise OSError("the disk has gone")
        rename(source, target)

    with suppress(IncompleteStoreError), mock.patch("os.replace", failing), NWBZarrIO(store, "r+") as io:
        io.read().acquisition["lfp"].data[0] = 77


def link_to_hdf5(store):
    save(nwbfile_with(series("own", np.arange(3.0))), store, consolidate_metadata=False)
    document = json.loads((store / "acquisition/zarr.json").read_text())
    document["attributes"]["_LINKS"] = [{"name": "speed", "source": "../source.nwb", "path": "/acquisition/speed"}]
    (store / "acquisition/zarr.json").write_text(json.dumps(document))


def pin(folder, scratch):
    write_files(folder)
    for name in jobs.JOBS:
        jobs.run(name, folder, scratch / name)
    with WebServer(folder) as web:
        stand_ins = {here: anywhere for anywhere, here in parcels.whereabouts(folder, web.url).items()}
        stand_ins[folder.name] = stand_ins[str(folder)]  # a Path pickles as its parts
        things = parcels.things(folder, web.url)
        (folder / "pickles").mkdir()
        for name, thing in things.items():
            (folder / "pickles" / name).write_bytes(parcels.relocated(pickle.dumps(thing), stand_ins))
        readings = {name: parcels.reading(thing) for name, thing in things.items()}
    facts = {
        "surface": surface(),
        "store format": FORMAT_VERSION,
        "compressors": jobs.compressors_digest(),
        "digests": {name: jobs.digests(scratch / name) for name in jobs.JOBS},
        "readings": readings,
    }
    (folder / "pinned.json").write_text(json.dumps(facts, indent=1))


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=TIME, deep=False)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as scratch:
        pin(Path(folder).resolve(), Path(scratch))
        with tarfile.open(Path(__file__).with_name(f"{sys.argv[1]}.tar.xz"), "x:xz") as archive:
            archive.add(folder, ".", filter=anonymous)
