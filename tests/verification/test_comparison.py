import shutil

import h5py
import numpy as np
import pytest

from hdmf_zarr import convert, verify
from tests.support.hdf5 import hdf5_file


def set_value(file, path, index, value):
    file[path][index] = value


def retype(file):
    values, attributes = file["units/id"][:], dict(file["units/id"].attrs)
    del file["units/id"]
    file.create_dataset("units/id", data=values.astype("i2")).attrs.update(attributes)


def relink(file):
    del file["general/extracellular_ephys/shank/device"]
    file["general/extracellular_ephys/shank/device"] = h5py.SoftLink("/general/subject")


@pytest.mark.parametrize(
    ("change", "path", "words"),
    [
        (
            lambda file: set_value(file, "acquisition/lfp/data", (9999, 15), 9999),
            "/acquisition/lfp/data",
            "1 of its values differ from the source, the first at [9999, 15]",
        ),
        (
            lambda file: set_value(file, "intervals/trials/start_time", 0, -0.0),
            "/intervals/trials/start_time",
            "at [0]",
        ),
        (lambda file: set_value(file, "intervals/trials/stimulus", 2, "other"), "/intervals/trials/stimulus", "at [2]"),
        (
            lambda file: set_value(file, "intervals/trials/timeseries", 0, (0, 1250, file["acquisition/speed"].ref)),
            "/intervals/trials/timeseries",
            "at [0]",
        ),
        (lambda file: set_value(file, "identifier", (), "other"), "/identifier", "differ"),
        (lambda file: file["units"].attrs.modify("description", "other"), "/units", "'description'"),
        (lambda file: file["units"].attrs.create("more", 1), "/units", "only in the source"),
        (lambda file: file.create_dataset("analysis/more", data=1), "/analysis/more", "not in the store"),
        (lambda file: file.pop("general/subject"), "/general/subject", "not in the source"),
        (retype, "/units/id", "int16"),
        (relink, "/general/extracellular_ephys/shank/device", "links to"),
    ],
)
def test_any_difference_from_the_source(example_file, example_store, change, path, words):
    source = shutil.copy(example_file, example_store.with_name("changed.nwb"))
    with h5py.File(source, "r+") as file:
        change(file)
    (fault,) = verify(example_store, against=source)
    assert fault.path == path
    assert words in fault.problem


def test_bits_that_are_no_part_of_a_value_are_no_difference(tmp_path):
    def fill(file):
        file.create_dataset("sparse", (100,), "f8", chunks=(10,), fillvalue=-np.nan)[:10] = 1.0
        padded = np.arange(4, dtype=np.longdouble)
        padded.view("u1").reshape(4, -1)[:, 10:] |= 0xAB if np.finfo(np.longdouble).nmant == 63 else 0
        file["long"] = padded

    source = hdf5_file(tmp_path / "in.h5", fill)
    convert(source, tmp_path / "store")
    assert verify(tmp_path / "store", source) == []
    with h5py.File(source, "r+") as file:
        file["sparse"][0], file["long"][0], file["long"][3] = np.nan, -0.0, 4
    assert [fault.problem[:15] for fault in verify(tmp_path / "store", source)] == [
        "2 of its values",
        "1 of its values",
    ]
