import h5py
import pytest

from hdmf_zarr.errors import InvalidStoreError
from hdmf_zarr.places.access import Access
from hdmf_zarr.query.open_file import OpenFile


def test_a_link_is_as_good_as_its_target(tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file.create_dataset("group/values", data=[1, 2]).attrs["unit"] = "V"
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["far"], file["broken"] = h5py.ExternalLink("other.h5", "/group"), h5py.SoftLink("/gone")
    opened = OpenFile(tmp_path / "a.h5", Access())
    assert [opened.members(path) for path in ("/", "/far", "/far/values", "/broken")] == [
        ["broken", "far"],
        ["values"],
        [],
        [],
    ]
    assert (opened.array("/far", "values").shape, opened.attributes("/far", "values")) == ((2,), {"unit": "V"})
    assert opened.array("/", "far") is opened.array("/", "absent") is None
    with pytest.raises(InvalidStoreError, match=r"the link /broken in .* is broken"):
        opened.array("/", "broken")
