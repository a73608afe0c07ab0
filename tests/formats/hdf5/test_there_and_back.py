"""What HDF5 has beside values, through a store or an index and back."""

import shutil

import h5py
import numpy as np
import pytest
from hdmf.build import DatasetBuilder
from pynwb import NWBHDF5IO

from hdmf_zarr import NWBZarrIO, ZarrIO, convert, index_hdf5, verify
from hdmf_zarr.errors import HdmfZarrError
from hdmf_zarr.samples import NWBWindowReader
from tests.support.arrays import stored
from tests.support.files import nwbfile_with, save, series
from tests.support.hdf5 import converted, hdf5_file

ROW = np.dtype([("id", ">i4"), ("weight", "<f8")])
NULL_TYPES = ["f4", ">i2", "S3", h5py.string_dtype(), h5py.ref_dtype, ROW, h5py.enum_dtype({"a": 1}, "u1")]


@pytest.mark.parametrize("name", ["a.zarr", "a.index", "a.lindi.json"])
def test_a_dataset_without_a_shape(tmp_path, name):
    def fill(file):
        for number, dtype in enumerate(NULL_TYPES):
            file.create_dataset(str(number), dtype=dtype).attrs["unit"] = "V"
        file["no rows"] = np.zeros(0)

    source = hdf5_file(tmp_path / "a.h5", fill)
    (convert if name == "a.zarr" else index_hdf5)(source, tmp_path / name)
    with ZarrIO(tmp_path / name, "r") as io:
        assert io.read_builder()["0"].data[()] == h5py.Empty("f4")
    convert(tmp_path / name, tmp_path / "b.h5")
    with h5py.File(source) as before, h5py.File(tmp_path / "b.h5") as after:
        for key, one in before.items():
            other = after[key]
            assert (other.shape, other.dtype, dict(other.attrs)) == (one.shape, one.dtype, dict(one.attrs))
            assert other.dtype.metadata == one.dtype.metadata


def test_it_outlasts_an_edited_export(tmp_path):
    with h5py.File(save(nwbfile_with(series()), tmp_path / "a.nwb"), "r+") as file:
        file["analysis/threshold"] = h5py.Empty("f4")
    convert(tmp_path / "a.nwb", tmp_path / "a.zarr")
    with NWBZarrIO(tmp_path / "a.zarr", "r") as source, NWBHDF5IO(tmp_path / "b.nwb", "w") as target:
        nwbfile = source.read()
        nwbfile.add_acquisition(series("more"))
        target.export(source, nwbfile, write_args={"link_data": False})
    with h5py.File(tmp_path / "b.nwb") as file:
        assert file["analysis/threshold"][()] == h5py.Empty("f4")


def test_it_is_written_and_becomes_an_array_with_its_first_row(tmp_path):
    builder = DatasetBuilder("data")
    builder["data"] = h5py.Empty("f4")
    assert stored(tmp_path / "a", builder)[()] == h5py.Empty("f4")
    with ZarrIO(tmp_path / "a", "r+") as io:
        io._file["data"].append(np.ones(2, "f4"))
    convert(tmp_path / "a", tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5") as file:
        assert file["data"][()].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("dtype", "fill", "shown"),
    [
        ("S4", b"none", "none"),
        (h5py.string_dtype(), "né", "né"),
        (ROW, np.array((7, 2.5), ROW), (7, 2.5)),
        ([("n", "i2"), ("tag", "S2")], np.array((7, b"no"), [("n", "i2"), ("tag", "S2")]), (7, "no")),
    ],
)
def test_a_fill_value(tmp_path, dtype, fill, shown):
    root = converted(tmp_path, lambda f: f.create_dataset("x", (4,), dtype, chunks=(2,), fillvalue=fill))
    assert np.asarray(root["x"].data.fillvalue).item() == shown
    assert root["x"].data[:].tolist() == [shown] * 4
    assert verify(tmp_path / "plain.zarr", tmp_path / "plain.h5") == []
    index_hdf5(tmp_path / "plain.h5", tmp_path / "a.index")
    index_hdf5(tmp_path / "plain.h5", tmp_path / "a.lindi.json")
    for name in "plain.zarr", "a.index":
        convert(tmp_path / name, tmp_path / "back.h5", overwrite=True)
        with h5py.File(tmp_path / "plain.h5") as before, h5py.File(tmp_path / "back.h5") as after:
            assert after["x"].fillvalue == before["x"].fillvalue


def test_a_missing_filter_behind_a_view_is_named(tmp_path):
    with h5py.File(tmp_path / "part.h5", "w") as file:
        part = file.create_dataset("x", (100,), "i4", chunks=(100,), compression=40123, allow_unknown_filter=True)
        part.id.write_direct_chunk((0,), b"packed by a plug-in")
    layout = h5py.VirtualLayout((100,), "i4")
    layout[:] = h5py.VirtualSource("part.h5", "x", (100,))
    with pytest.raises(HdmfZarrError, match=r"part\.h5.*40123"):
        converted(tmp_path, lambda file: file.create_virtual_dataset("x", layout))


def test_big_endian_numbers_in_attributes(example_file, tmp_path):
    with h5py.File(source := shutil.copy(example_file, tmp_path), "r+") as file:
        for path, name in ("starting_time", "rate"), ("data", "conversion"):
            attributes = file["acquisition/lfp"][path].attrs
            attributes[name] = np.array(attributes[name], ">f8")
    convert(source, store := tmp_path / "a.zarr", verify=True)
    convert(store, tmp_path / "back.nwb")
    with h5py.File(tmp_path / "back.nwb") as file, NWBZarrIO(store, "r") as io:
        attributes = file["acquisition/lfp/starting_time"].attrs
        assert (attributes.get_id("rate").dtype, attributes["rate"]) == (">f8", io.read().acquisition["lfp"].rate)
    ours, plain = (
        NWBWindowReader([path], ["lfp"], duration=1, apply_conversion=True, output="numpy")[1][0]["lfp"]
        for path in (store, example_file)
    )
    assert ours.tolist() == plain.tolist()
