import warnings

import pynwb
import pytest
from hdmf.utils import get_docval
from pynwb import NWBHDF5IO

from hdmf_zarr import NWBZarrIO, ZarrIO, nwb
from tests.support.files import blank_nwbfile, load, save


@pytest.mark.parametrize(
    ("method", "names"),
    [
        ("__init__", ["path", "mode", "manager", "storage_options", "force_overwrite", "load_namespaces"]),
        ("export", ["src_io", "nwbfile", "write_args", "cache_spec"]),
    ],
)
def test_arguments_come_in_0_14s_order(method, names):
    assert issubclass(NWBZarrIO, ZarrIO)
    assert [item["name"] for item in get_docval(getattr(NWBZarrIO, method))][: len(names)] == names


@pytest.mark.parametrize("mode", ["w", "w-", "x", "a"])
def test_creating_a_store_does_not_look_for_schemas(tmp_path, mode):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        with NWBZarrIO(tmp_path / "store", mode) as io:
            io.write(blank_nwbfile("new"))
    assert load(tmp_path / "store").identifier == "new"


@pytest.mark.parametrize(
    ("options", "loads"),
    [
        ({}, True),
        ({"manager": None}, True),
        ({"load_namespaces": False}, False),
        ({"manager": pynwb.get_manager()}, False),
    ],
)
def test_cached_schemas_are_loaded_unless_a_manager_is_given(tmp_path, options, loads):
    store = save(blank_nwbfile(), tmp_path / "store", cache_spec=False)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with NWBZarrIO(store, "r", driver=None, aws_region=None, **options) as io:
            assert io.read().identifier == "blank"
    assert any("No cached namespaces" in str(warning.message) for warning in caught) == loads


def test_a_damaged_schema_leaves_the_store_unlocked(example_store):
    next(example_store.glob("specifications/core/*/namespace/c*")).write_bytes(b"garbage")
    with pytest.raises(OSError, match="damaged"):
        NWBZarrIO(example_store, "r+")
    with NWBZarrIO(example_store, "r+", load_namespaces=False) as io:
        assert io.read().identifier == "example-0"


def test_force_overwrite(tmp_path):
    (tmp_path / "file").write_text("notes")
    with NWBZarrIO(tmp_path / "file", "w", force_overwrite=True) as io:
        io.write(blank_nwbfile("forced"))
    assert load(tmp_path / "file").identifier == "forced"


@pytest.mark.parametrize("cache_spec", [True, False])
def test_export_can_leave_out_the_schemas(example_file, tmp_path, cache_spec):
    with NWBHDF5IO(example_file, "r") as source, NWBZarrIO(tmp_path / "store", "w") as io:
        io.export(src_io=source, nwbfile=source.read(), cache_spec=cache_spec, number_of_jobs=2)
        assert io.nwb_version == source.nwb_version
    assert (tmp_path / "store/specifications").exists() == cache_spec


def test_export_refuses_a_file_that_the_source_did_not_read(example_file, tmp_path):
    with NWBHDF5IO(example_file, "r") as source, NWBZarrIO(tmp_path / "store", "w") as io:
        with pytest.raises(ValueError, match="must have been read by the provided src_io"):
            io.export(source, blank_nwbfile())
        assert not list(io._file)


def test_read_nwb_leaves_the_io_open(example_store):
    nwbfile = NWBZarrIO.read_nwb(path=example_store)
    with nwbfile.read_io as io:
        assert (io.is_open(), io.mode, nwbfile.container_source) == (True, "r", str(example_store))


@pytest.mark.parametrize(("path", "options"), [("s3://bucket/a.zarr", {"anon": True}), ("a.zarr", None)])
def test_read_nwb_reads_s3_anonymously(monkeypatch, path, options):
    class Recorder:
        def __init__(self, path, mode, storage_options):
            self.read = lambda: storage_options

    monkeypatch.setattr(nwb, "NWBZarrIO", Recorder)
    assert NWBZarrIO.read_nwb(path) == options
