"""Small NWB files for tests."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from hdmf.backends.hdf5 import H5DataIO
from pynwb import NWBHDF5IO, NWBFile, TimeSeries
from pynwb.ophys import ImageSegmentation, OpticalChannel

from hdmf_zarr import NWBZarrIO
from hdmf_zarr.example import example_nwbfile


def blank_nwbfile(identifier="blank", **fields):
    return NWBFile("a test", identifier, datetime(2024, 1, 1, tzinfo=UTC), **fields)


def series(name="series", data=(1.0, 2.0, 3.0), **fields):
    data = list(data) if isinstance(data, tuple) else data
    return TimeSeries(
        name=name, data=data, **{"unit": "V"} | ({} if "timestamps" in fields else {"rate": 1.0}) | fields
    )


def nwbfile_with(*members, identifier="blank"):
    return blank_nwbfile(identifier, acquisition=list(members))


def rich_nwbfile():
    """Links, references in attributes, columns and compounds, ragged and empty columns, and odd text."""
    nwbfile = example_nwbfile(seconds=2)
    nwbfile.keywords = ["ünïcödé 🧠", "", "line\nbreak"]
    nwbfile.experimenter = ("A", "B")
    nwbfile.add_acquisition(series("shared clock", np.arange(100, dtype="f4"), timestamps=nwbfile.acquisition["speed"]))
    nwbfile.add_acquisition(series("flags", np.array([True, False])))
    nwbfile.add_acquisition(series("words", ["a", "bb"]))
    nwbfile.add_acquisition(series("nothing", np.zeros((0, 3), "i2")))
    nwbfile.add_acquisition(series("odd", H5DataIO(np.array([np.nan, -np.inf, -0.0]), chunks=(2,), fillvalue=7.0)))
    nwbfile.add_epoch(0.0, 1.0, ["early", "dark"], [nwbfile.acquisition["speed"]])
    nwbfile.add_epoch(1.0, 2.0, [], [nwbfile.acquisition["lfp"]])
    plane = nwbfile.create_imaging_plane(
        name="plane",
        optical_channel=OpticalChannel("green", "a channel", 500.0),
        description="a plane",
        device=nwbfile.devices["probe"],
        excitation_lambda=600.0,
        indicator="GFP",
        location="V1",
    )
    segmentation = ImageSegmentation()
    nwbfile.create_processing_module("ophys", "cells").add(segmentation)
    cells = segmentation.create_plane_segmentation("cells", plane, "cells")
    cells.add_roi(pixel_mask=[(1, 2, 0.5), (3, 4, 1.0)])
    cells.add_roi(pixel_mask=[(5, 6, 0.25)])
    return nwbfile


def open_nwb(path, mode="r", **options):
    return (NWBHDF5IO if str(path).endswith(".nwb") else NWBZarrIO)(path, mode, **options)


def save(nwbfile, path, **options):
    with open_nwb(path, "w") as io:
        io.write(nwbfile, **options)
    return path


def load(path):
    """The file in a store. Its arrays stay readable."""
    with NWBZarrIO(path, "r") as io:
        return io.read()


def snapshot(folder):
    """Every file under a folder, by its key."""
    files = filter(Path.is_file, Path(folder).rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
