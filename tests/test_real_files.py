"""Files that other tools and older releases wrote, exported by every route."""

import shutil

import numpy as np
import pytest
from hdmf.container import AbstractContainer
from pynwb import NWBHDF5IO, validate

from hdmf_zarr import NWBZarrIO, convert, verify
from hdmf_zarr import open_nwb as open_anything
from tests.support.files import open_nwb, series
from tests.support.oracle import assert_same_contents, contents, plain
from tests.support.shared_data import data_files, readable

pytestmark = pytest.mark.filterwarnings("ignore")


def validation_errors(io):
    try:
        return len(validate(io=io))
    except Exception:
        return float("inf")


@pytest.mark.parametrize("is_remote", [False, True])
@pytest.mark.parametrize("path", data_files("real/*.nwb", third=2))
def test_open_nwb_gives_what_pynwb_gives(path, is_remote, tmp_path, request):
    location = path
    if is_remote:
        shutil.copyfile(path, tmp_path / "a.nwb")
        location = f"{request.getfixturevalue('web').url}/a.nwb"
    with readable(path) as judge, open_anything(location) as io:
        assert io.nwb_version == judge.nwb_version
        assert_same_contents(io, judge)
        assert containers(io.read()) == containers(judge.read())


def containers(nwbfile):
    """The class and the fields of every container, by its path."""

    def path_of(container):
        return "" if container.parent is None else f"{path_of(container.parent)}/{container.name}"

    def shown(value):
        if isinstance(value, AbstractContainer):
            return type(value).__name__, path_of(value)
        if isinstance(value, dict):
            return {name: shown(item) for name, item in value.items()}
        if isinstance(value, set):
            return sorted(map(shown, value))
        if hasattr(value, "__getitem__") and getattr(value, "shape", None) and not isinstance(value, np.ndarray):
            value = value[:] if value.shape[0] else []
        if isinstance(value, np.ndarray | np.void):
            value = value.tolist()
        return [shown(item) for item in value] if isinstance(value, list | tuple) else plain(value)

    return {
        (path_of(found), type(found).__name__): shown(found.fields | {"data": getattr(found, "data", None)})
        for found in nwbfile.all_children()
    }


@pytest.mark.parametrize("path", data_files("real/*.nwb"))
def test_converts_to_an_equal_store(path, tmp_path):
    convert(path, tmp_path / "out.zarr")
    assert verify(tmp_path / "out.zarr", against=path) == []


@pytest.mark.parametrize("reads_first", [False, True])
@pytest.mark.parametrize("path", data_files("real/*.nwb", third=0))
def test_exports_and_reads_back_equal(path, tmp_path, reads_first):
    with readable(path) as source, NWBZarrIO(tmp_path / "out.zarr", "w") as io:
        io.export(source, source.read() if reads_first else None, {"link_data": False})
    assert verify(tmp_path / "out.zarr", against=path) == []
    with NWBHDF5IO(path, "r") as source, NWBZarrIO(tmp_path / "out.zarr", "r") as io:
        original = source.read()
        assert len(io.read().all_children()) == len(original.all_children())
        assert_same_contents(io, source)
        if not reads_first and (errors := validation_errors(io)):
            assert errors <= validation_errors(source)


def export_with_one_more_series(path, target):
    with readable(path) as source, open_nwb(target, "w") as io:
        nwbfile = source.read()
        before = contents(source.read_builder())
        nwbfile.add_acquisition(series("added"))
        io.export(source, nwbfile, {"link_data": False})
    return before


@pytest.mark.parametrize("path", data_files("real/*.nwb", third=1))
def test_an_edit_is_exported_and_loses_nothing(path, tmp_path):
    before = export_with_one_more_series(path, tmp_path / "out.zarr")
    with NWBZarrIO(tmp_path / "out.zarr", "r") as io:
        assert io.read().acquisition["added"].data[:].tolist() == [1, 2, 3]
        after = contents(io.read_builder())
        # hdmf stamps whatever it rebuilds with its own version of the schema.
        expected = before | {"@nwb_version": after["@nwb_version"]}
        found = {key: after.get(key, "absent") for key in expected}
        if found != expected:
            # Its own export is the judge of the shapes and types that this version asks for.
            export_with_one_more_series(path, tmp_path / "out.nwb")
            with NWBHDF5IO(tmp_path / "out.nwb", "r") as judge:
                upgraded = contents(judge.read_builder())
                assert validation_errors(io) <= validation_errors(judge)
            expected |= {key: value for key, value in found.items() if upgraded.get(key) == value}
    assert_same_contents(found, expected)
