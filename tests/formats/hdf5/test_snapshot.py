import h5py
import numpy as np
import pytest

from hdmf_zarr import convert, verify
from hdmf_zarr.errors import CompatibilityWarning, HdmfZarrWarning, SourceError, UnsupportedDataError
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.model.references import Reference
from hdmf_zarr.places.access import Access
from tests.support.hdf5 import converted, hdf5_file


def test_null_and_region_references_and_hard_links(tmp_path):
    def fill(file):
        file["first"] = np.arange(5)
        file["second"] = file["first"]
        file.create_group("loop")["back"] = file["/"]
        file.create_dataset("references", (2,), h5py.ref_dtype)[1] = file["second"].ref
        file.create_dataset("regions", (1,), h5py.regionref_dtype)[0] = file["first"].regionref[1:3]
        file["scalar"] = file["loop"].ref

    root = converted(tmp_path, fill)
    assert root.links["second"].builder is root["first"]
    assert root["loop"].links["back"].builder is root
    assert [id(target) for target in root["references"].data[:]] == [id(None), id(root["first"])]
    assert root["regions"].data[0] is root["first"]
    assert root["scalar"].data.builder is root["loop"]


ATTRIBUTES = {
    "float32": np.float32(0.1),
    "uint64": np.uint64(2**64 - 1),
    "int8 matrix": np.int8([[1, 2], [3, 4]]),
    "flag": np.True_,
    "complex": np.complex64(1 + 2j),
    "none": np.zeros((0, 2), "i2"),
    "resolution": np.float32("nan"),
    "infinite": np.array([np.inf, -np.inf, np.nan]),
    "_LINKS": np.int16(3),
    "_HDMF_ZARR": np.int16(4),
}


def test_attributes_keep_their_types(tmp_path):
    with pytest.warns(CompatibilityWarning, match="infinite"):
        root = converted(
            tmp_path, lambda file: file.attrs.update(ATTRIBUTES | {"empty": h5py.Empty("f4"), "word": "NaN"})
        )
    for name, value in ATTRIBUTES.items():
        assert (root[name].dtype, root[name].shape, root[name].tobytes()) == (value.dtype, value.shape, value.tobytes())
    assert (root["empty"], root["word"]) == (h5py.Empty("f4"), "NaN")


def test_odd_names_come_back(tmp_path):
    names = ["a.b", ".hidden", "...", "naïve 🧠", "c", "0", "with space ", "100%", "__x", "a:b*?"]
    root = converted(
        tmp_path, lambda file: [file.create_dataset(f"group/{name}", data=[n, n]) for n, name in enumerate(names)]
    )
    assert {name: builder.data[0] for name, builder in root["group"].datasets.items()} == {
        name: n for n, name in enumerate(names)
    }


def test_names_that_differ_only_in_case(tmp_path):
    try:
        root = converted(tmp_path, lambda file: file.update(data=[1, 1], Data=[2, 2]))
    except UnsupportedDataError as error:
        assert "ignores case" in str(error)
    else:
        assert (root["data"].data[0], root["Data"].data[0]) == (1, 2)


@pytest.mark.parametrize("name", ["back\\slash", "zarr.json", "..", ".zarray", "x" * 300, b"\xff"], ids=range(6))
def test_impossible_names_are_refused(tmp_path, name):
    with pytest.raises(UnsupportedDataError, match="cannot store the name"):
        converted(tmp_path, lambda file: file.create_group(name))
    assert not (tmp_path / "plain.zarr").exists()


def test_a_dangling_link_is_kept(tmp_path):
    path = hdf5_file(
        tmp_path / "in.h5",
        lambda file: file.update(soft=h5py.SoftLink("/gone"), far=h5py.ExternalLink("gone.h5", "/x")),
    )
    with pytest.warns(HdmfZarrWarning, match="is missing"):
        convert(path, tmp_path / "out.zarr")
    assert [fault.path for fault in verify(tmp_path / "out.zarr")] == ["/far", "/soft"]
    assert verify(tmp_path / "out.zarr", against=path) == []


def test_a_relative_link_and_an_external_one_to_its_own_file_are_plain_links(tmp_path):
    links = {"group/near": h5py.SoftLink("data"), "group/own": h5py.ExternalLink("a.h5", "/group/data")}
    path = hdf5_file(tmp_path / "a.h5", lambda file: file.update({"group/data": 1} | links))
    with open_snapshot(path, Access()) as snapshot:
        assert [link.target for link in snapshot.links("/group").values()] == [Reference("/group/data")] * 2


def test_a_named_type_is_left_out_unless_attributes_would_be_lost(tmp_path):
    path = hdf5_file(tmp_path / "a.h5", lambda file: file.update(kind=np.dtype("i2")))
    with pytest.warns(HdmfZarrWarning, match="/kind only names"), open_snapshot(path, Access()) as snapshot:
        assert list(snapshot.tree) == ["/"]
    with h5py.File(path, "a") as file:
        file["kind"].attrs["unit"] = "V"
    with pytest.raises(UnsupportedDataError, match="named datatype with attributes"):
        convert(path, tmp_path / "out.zarr")


def tangled(file):
    file["a/b/data"] = np.arange(5)
    file["a.b"] = file["z/again"] = file["a/b"]
    file["a/first"] = file["a/b/data"]
    file["z/root"], file["z/soft"], file["z/kind"] = file["/"], h5py.SoftLink("/a"), np.dtype("i2")
    file["z/text"] = "word"
    file["z"].attrs.update(target=file["a/first"].ref, words=["x", "y"])


@pytest.mark.filterwarnings("ignore:.*only names a datatype")
def test_nodes_read_one_by_one_are_those_of_the_whole_tree(tmp_path):
    path = hdf5_file(tmp_path / "a.h5", tangled)
    with open_snapshot(path, Access()) as lazy, open_snapshot(path, Access()) as other:
        whole = other.with_tree(other.tree)
        for absent in "/z/again", "/z/again/data", "/z/soft/b", "/z/kind", "/a/b/data/x", "a", "/a/", "//a", "":
            assert absent not in lazy.paths
            assert lazy.shape(absent) is None
        assert list(lazy.paths) == list(whole.paths)
        for node in whole.paths:
            assert (lazy.members(node), lazy.shape(node)) == (whole.members(node), whole.shape(node))
            assert repr(lazy.links(node)) == repr(whole.links(node))
            assert repr(lazy.attributes(node)) == repr(whole.attributes(node))


def test_a_dataset_that_cannot_be_read_fails_only_when_it_is_read(tmp_path):
    def fill(file):
        file["good"] = [1, 2]
        file.create_dataset("bad", (4,), "i1", external=[(str(tmp_path / "gone.bin"), 0, 4)])

    with open_snapshot(hdf5_file(tmp_path / "a.h5", fill), Access()) as snapshot:
        assert snapshot.node("/good").values().tolist() == [1, 2]
        assert snapshot.array("/bad").shape == (4,)
        with pytest.raises(SourceError, match="which is missing"):
            snapshot.node("/bad").values()
