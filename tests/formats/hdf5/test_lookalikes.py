"""A tree is the same whether its objects are told from earlier ones, or each described by HDF5."""

import h5py
import numpy as np
import pytest

from hdmf_zarr import convert, verify
from hdmf_zarr.errors import HdmfZarrError
from hdmf_zarr.formats.hdf5 import lookalikes
from hdmf_zarr.formats.hdf5.file import Hdf5File
from hdmf_zarr.formats.hdf5.snapshot import read_tree
from hdmf_zarr.model.nodes import ArrayNode
from tests.support.shared_data import data_files

TEXTS = ["plain", "", "µV", "12345678", "long " * 2000, "a\nb "]


def sweeps(path, count, **options):
    with h5py.File(path, "w", **options) as file:
        for number in range(count):
            group = file.create_group(f"sweep{number}")
            group.attrs.update({"text": TEXTS[number % 6], "number": np.uint32(number), "Gain": number / 7})
            group.create_dataset("data", data=np.arange(5, dtype="f4") + number).attrs["µ"] = f"unit {number}"
            group["start"] = number / 3
    return path


def with_oddities(path):
    """The first of each kind has a value that reads the same if its type is misunderstood."""
    narrow = h5py.h5t.STD_I16LE.copy()
    narrow.set_precision(12)
    with h5py.File(path, "r+") as file:
        for number in range(8):
            odd = {
                "big-endian": np.array(number, ">i4"),
                "half": np.float16(number),
                "flag": bool(number),
                "fixed": np.bytes_(b"ab%d" % number),
                "bytes": np.array(b"\xff" * number, h5py.string_dtype("ascii")),
                "one": np.array([number]),
                "texts": [str(number)],
                "empty": h5py.Empty("f8"),
                "reference": file[f"sweep{number}"].ref,
                "enum": np.array(number % 2, h5py.enum_dtype({"a": 0, "b": 1})),
            }
            for name, value in odd.items():
                file.create_group(f"{name}{number}").attrs[name] = value
            holder, scalar = file.create_group(f"narrow{number}").id, h5py.h5s.create(h5py.h5s.SCALAR)
            h5py.h5a.create(holder, b"a", narrow, scalar).write(np.array(-number, "i2"))
            h5py.h5a.create(
                file.create_group(f"unset{number}").id, b"a", h5py.h5t.py_create(h5py.string_dtype(), 1), scalar
            )
            file.create_dataset(f"unwritten{number}", (5,), "f4")
            file.create_dataset(f"filled{number}", data=[number, 1], dtype=">i2", fillvalue=number // 2)
            file.create_dataset(f"chunked{number}", data=[number] * 4, chunks=(2,))
            file[f"text data{number}"] = TEXTS[number % 6]
            del file[f"sweep{number + 8}/data"]
            file[f"sweep{number}"].attrs["text"] = f"changed {number}"
    return path


def described(path):
    file = Hdf5File.open(str(path))
    try:
        return {
            path: (node.shape, node.dtype, repr((node.layout, node.attributes, node.values().tolist())), node.maxshape)
            if isinstance(node, ArrayNode)
            else repr(node)
            for path, node in read_tree(file).items()
        }
    finally:
        file.close()


def assert_as_hdf5_says(path, monkeypatch):
    found = described(path)
    monkeypatch.setattr(lookalikes.Lookalikes, "header", lambda *_: None)
    assert found == described(path)


@pytest.mark.parametrize("options", [{}, {"libver": "latest"}, {"track_order": True}, {"userblock_size": 512}])
def test_every_kind_of_attribute_and_dataset(tmp_path, monkeypatch, options):
    assert_as_hdf5_says(with_oddities(sweeps(tmp_path / "a.h5", 20, **options)), monkeypatch)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("real", data_files("real/*.nwb"))
def test_what_other_writers_make(real, monkeypatch):
    assert_as_hdf5_says(real, monkeypatch)


def test_hdf5_describes_each_kind_once(tmp_path, monkeypatch):
    path, opened, open_object = sweeps(tmp_path / "a.h5", 200), [], h5py.h5o.open
    monkeypatch.setattr(h5py.h5o, "open", lambda *arguments: opened.append(arguments) or open_object(*arguments))
    assert len(described(path)) == 601
    assert len(opened) < 10


def test_a_damaged_heap_is_still_an_error(tmp_path):
    content = sweeps(tmp_path / "a.h5", 200).read_bytes()
    (tmp_path / "a.h5").write_bytes(b"XXXX".join(content.rsplit(b"GCOL", 1)))
    with pytest.raises(HdmfZarrError, match="cannot read /sweep"):
        described(tmp_path / "a.h5")


def test_verifying_does_not_rest_on_it(tmp_path, monkeypatch):
    source = sweeps(tmp_path / "a.h5", 2)
    monkeypatch.setattr(lookalikes, "_number", lambda dtype, data: dtype.type(5))
    convert(source, tmp_path / "wrong.zarr")
    assert {fault.path for fault in verify(tmp_path / "wrong.zarr", against=source)} == {"/sweep1"}
    with pytest.raises(HdmfZarrError, match="/sweep1"):
        convert(source, tmp_path / "refused.zarr", verify=True)
