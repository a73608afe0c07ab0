"""The files that some pages of the manual take the reader to have, beside the two samples."""

import shutil

import numpy as np
import zarr

from hdmf_zarr import NWBZarrIO
from hdmf_zarr.example import example_nwbfile
from tests.formats.zarr2.stores import from_hdf5


def _write(nwbfile, path):
    path.parent.mkdir(exist_ok=True)
    with NWBZarrIO(path, "w") as io:
        io.write(nwbfile)


def _copy(name, to):
    def make(folder):
        (folder / to).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (folder / name).is_dir() else shutil.copy)(folder / name, folder / to)

    return make


def _nothing(folder):
    (folder / "sample.nwb").unlink()
    shutil.rmtree(folder / "sample.nwb.zarr")


def _recording_and_sorting(folder):
    recording = example_nwbfile(2)
    recording.fields.pop("units").reset_parent()
    _write(recording, folder / "recording.nwb.zarr")
    _copy("sample.nwb.zarr", "sorting.nwb.zarr")(folder)


def _sorted(folder):
    nwbfile = example_nwbfile(2)
    nwbfile.units.add_column("electrodes", "", [[0, 1]] * 5, index=True, table=nwbfile.electrodes)
    _write(nwbfile, folder / "sorted/a.nwb.zarr")


def _curated_sessions(folder):
    nwbfile = example_nwbfile(10)
    nwbfile.add_trial_column("cue_time", "", data=np.arange(10) * 0.8 + 1)
    nwbfile.add_trial_column("choice", "", data=np.arange(10) % 2)
    for name, value in {"quality": "good", "location": "CA1", "snr": 4.0}.items():
        nwbfile.add_unit_column(name, "", data=[value] * 5)
    _write(nwbfile, folder / "sessions/a.nwb.zarr")


def _runs(folder):
    group = zarr.create_group(folder / "runs/run_000.zarr")
    group.create_array("coords", data=np.ones((2000, 3)))
    group.create_array("surface/pressure", data=np.ones(2000))


INPUTS = {
    "back-to-hdf5": _copy("sample.nwb.zarr", "stores/a.nwb.zarr"),
    "cluster": _copy("sample.nwb", "scratch/raw/a.nwb"),
    "group-readers": _runs,
    "index": _nothing,
    "merging": _recording_and_sorting,
    "samples": _curated_sessions,
    "switching": _copy("sample.nwb.zarr", "data/session 1.nwb.zarr"),
    "tables": _sorted,
    "zarr-v2": lambda folder: from_hdf5(folder / "sample.nwb", folder / "old.nwb.zarr"),
}
