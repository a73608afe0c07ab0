import pickle
import pickletools
import pkgutil
import sys
from pathlib import Path

import pytest

from hdmf_zarr import ZarrIO, pickles
from tests.support.arrays import write_arrays


def test_pickles_of_nodes_name_no_module_that_may_move(tmp_path):
    with ZarrIO(write_arrays(tmp_path / "a", data=[1, 2]), "r") as io:
        array = io._file["data"]
        data = pickle.dumps([io._file, array, array.attrs, array.store], protocol=2)
    names = {name for code, name, _ in pickletools.genops(data) if code.name == "GLOBAL" and "hdmf_zarr" in name}
    assert names == {"hdmf_zarr.pickles restore"}
    group, array, *_ = pickle.loads(data)
    assert group["data"][:].tolist() == array[:].tolist() == [1, 2]


@pytest.mark.parametrize("kind", ["place", "snapshot", "array", "group", "attributes", "store", "index store"])
def test_every_released_kind_has_its_maker(kind):
    assert callable(pkgutil.resolve_name(f"hdmf_zarr.{pickles._MAKERS[kind]}"))


def test_no_former_module_hides_a_present_one():
    package = Path(pickles.__file__).parent
    former = [package.joinpath(*name.split(".")) for name in pickles._FORMER_MODULES.split()]
    assert [path for path in former if path.with_suffix(".py").exists() or (path / "__init__.py").exists()] == []


def test_looking_through_a_former_module_imports_nothing(monkeypatch):
    monkeypatch.delitem(sys.modules, "hdmf_zarr.old_pickles", raising=False)
    assert not hasattr(sys.modules["hdmf_zarr.storage.local"], "__file__")
    assert "hdmf_zarr.old_pickles" not in sys.modules
