"""References and links lead where they did."""

import h5py
import numpy as np
import pytest

from hdmf_zarr import convert
from hdmf_zarr.errors import UnsupportedDataError
from hdmf_zarr.formats.hdf5.writing.layout import Choices
from hdmf_zarr.formats.hdf5.writing.tree import TreeWriter
from hdmf_zarr.model.nodes import GroupNode, LinkNode
from hdmf_zarr.model.references import Reference
from tests.formats.hdf5.writing.judge import assert_same_file, described, there_and_back
from tests.support.hdf5 import hdf5_file


def test_object_references(tmp_path):
    def fill(file):
        late, root, null = file.create_group("zébra").ref, file.ref, h5py.Reference()
        file["column"] = np.array([late, null, root, late], h5py.ref_dtype)
        file["matrix"] = np.array([[late, root], [null, late]], h5py.ref_dtype)
        file["scalar"] = file["column"].ref
        file["rows"] = np.array(
            [(1, late, "a"), (2, null, "é")], [("n", "i4"), ("target", h5py.ref_dtype), ("s", h5py.string_dtype())]
        )
        file["pairs"] = np.array([((late, root),)], [("both", h5py.ref_dtype, (2,))])
        file.attrs.update(one=late, null=null, several=np.array([root, late], h5py.ref_dtype))

    original, back = there_and_back(tmp_path, fill)
    assert_same_file(back, original)


def test_region_references(tmp_path):
    def fill(file):
        grid = file.create_dataset("grid", data=np.arange(48).reshape(6, 8))
        regions = [grid.regionref[1:3, 2:5], grid.regionref[::2, ::3], grid.regionref[grid[:] % 7 == 0]]
        file["regions"] = np.array([*regions, grid.regionref[...], h5py.RegionReference()], h5py.regionref_dtype)
        file["rows"] = np.array([(1, regions[0])], [("n", "i4"), ("region", h5py.regionref_dtype)])
        file.attrs["region"] = regions[0]

    original, back = there_and_back(tmp_path, fill)
    assert_same_file(back, original)


def test_dimension_scales(tmp_path):
    def fill(file):
        file["time"], file["data"] = np.arange(3.0), np.ones((3, 2))
        file["time"].make_scale("time")
        file["data"].dims[0].attach_scale(file["time"])

    with h5py.File(there_and_back(tmp_path, fill)[1]) as file:
        assert ([scale.name for scale in file["data"].dims[0].values()], len(file["data"].dims[1])) == (["/time"], 0)


@pytest.mark.filterwarnings("ignore:.*is missing")
def test_links(tmp_path):
    def fill(file):
        file["group/data"] = [1, 2]
        file.update(near=h5py.SoftLink("/group/data"), chain=h5py.SoftLink("/near"), gone=h5py.SoftLink("/nowhere"))
        file["lost"] = h5py.ExternalLink("lost.h5", "/data")

    original, back = there_and_back(tmp_path, fill)
    assert_same_file(back, original)


def test_what_is_linked_from_another_store_is_copied(tmp_path):
    convert(hdf5_file(tmp_path / "raw.h5", lambda file: file.update(data=[1, 2])), tmp_path / "raw.zarr")
    tree = {"/": GroupNode(), "/far": LinkNode(Reference("/data", str(tmp_path / "raw.zarr")))}
    with h5py.File(tmp_path / "in.h5", "w") as file:
        TreeWriter(tree, str(tmp_path / "in.h5"), Choices()).write(file)
    assert described(tmp_path / "in.h5")["far"] == ("/data", "raw.zarr")
    convert(tmp_path / "in.h5", tmp_path / "store.zarr")
    convert(tmp_path / "store.zarr", tmp_path / "out.h5")
    assert described(tmp_path / "out.h5")["far"] == described(tmp_path / "raw.h5")["data"]


def write_with_reference(folder, reference):
    tree = {"/": GroupNode({"target": reference}), "/real": GroupNode(), "/alias": LinkNode(Reference("/real"))}
    with h5py.File(folder / "out.h5", "w") as file:
        TreeWriter(tree, str(folder / "out.h5"), Choices()).write(file)
        return file[file.attrs["target"]].name


def test_a_reference_through_a_link(tmp_path):
    assert write_with_reference(tmp_path, Reference("/alias")) == "/real"


@pytest.mark.parametrize(
    ("reference", "cause"), [(Reference("/gone"), "not there"), (Reference("/real", "/other.zarr"), "another file")]
)
def test_a_reference_that_leads_nowhere_is_refused(tmp_path, reference, cause):
    with pytest.raises(UnsupportedDataError, match=f"'target' of / .*{cause}"):
        write_with_reference(tmp_path, reference)
