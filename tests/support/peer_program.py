"""Jobs for whichever ``hdmf_zarr`` is installed: ``python -m tests.support.peer_program JOBS RESULTS``."""

import pickle
import sys
import traceback
import warnings
from pathlib import Path

import numpy as np
from hdmf.backends.hdf5 import H5DataIO
from pynwb import NWBHDF5IO

from hdmf_zarr import NWBZarrIO, ZarrDataIO
from tests.support import peer_cases
from tests.support.oracle import contents


def open_nwb(path, mode):
    options = {"load_namespaces": True} if mode[0] == "r" else {}
    return (NWBHDF5IO if path.endswith(".nwb") else NWBZarrIO)(path, mode, **options)


def write(cases, path):
    def compressed(data, **options):
        return H5DataIO(data, compression="gzip", shuffle=True, **options)

    nwbfile = peer_cases.build(cases, compressed if path.endswith(".nwb") else ZarrDataIO)
    with open_nwb(path, "w") as io:
        io.write(nwbfile)


def write_links(target, path):
    """A file with external links to a group and to a dataset of a store of the case ``numbers``."""
    with open_nwb(target, "r") as source, type(source)(path, "w", manager=source.manager) as io:
        series, nwbfile = source.read().acquisition, peer_cases.blank()
        nwbfile.add_acquisition(series["chunked"])
        peer_cases.add_series(nwbfile, "borrowed", series["i2"].data)
        io.write(nwbfile)


def export(source, path):
    with open_nwb(source, "r") as read_io, open_nwb(path, "w") as io:
        io.export(src_io=read_io, write_args={"link_data": False})


def add_series(path):
    with open_nwb(path, "r+") as io:
        nwbfile = io.read()
        peer_cases.add_series(nwbfile, "added by the peer", np.arange(4, dtype="i2"))
        io.write(nwbfile)


def read(path):
    """All values. The containers are built too, to show that they can be."""
    with open_nwb(path, "r") as io:
        found = contents(io.read_builder())
        io.read()
    return found


def read_values(path):
    with NWBZarrIO(path, "r", load_namespaces=False) as io:
        return contents(io.read_builder())


def main(jobs, results):
    warnings.simplefilter("ignore")
    outcomes = []
    for name, *arguments in pickle.loads(Path(jobs).read_bytes()):
        try:
            outcomes.append((globals()[name](*arguments), None))
        except Exception:
            outcomes.append((None, traceback.format_exc()))
    Path(results).write_bytes(pickle.dumps(outcomes))


if __name__ == "__main__":
    main(*sys.argv[1:])
