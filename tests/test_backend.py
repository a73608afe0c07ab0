"""``ZarrIO`` as a whole: its arguments, its life, and its methods for single nodes."""

import gc
import json
import multiprocessing
import os
import shutil

import numpy as np
import pytest
import zarr
from hdmf.backends.errors import UnsupportedOperation
from hdmf.backends.hdf5 import HDF5IO
from hdmf.backends.io import HDMFIO
from hdmf.build import DatasetBuilder, GroupBuilder
from hdmf.common import DynamicTable, VectorData, get_manager
from hdmf.data_utils import GenericDataChunkIterator
from hdmf.spec import NamespaceCatalog
from hdmf.utils import get_docval
from numpy.testing import assert_array_equal
from zarr.abc.store import Store
from zarr.storage import FsspecStore, LocalStore

from hdmf_zarr import NWBZarrIO, ZarrIO, backend
from hdmf_zarr.utils import ZarrReference
from tests.builders.nodes import saved
from tests.support.arrays import write_arrays
from tests.support.files import snapshot


def table(data=(1, 2, 3)):
    data = list(data) if isinstance(data, tuple) else data
    return DynamicTable(
        name="root", description="a table", columns=[VectorData(name="x", description="x", data=data)], id=[0, 1, 2]
    )


def write(path, container=None, **options):
    with ZarrIO(path, "w", get_manager()) as io:
        io.write(table() if container is None else container, **options)
    return path


def column(path):
    with ZarrIO(path, "r", get_manager()) as io:
        return io.read()["x"].data


def test_constants():
    assert (backend.ROOT_NAME, backend.SPEC_LOC_ATTR, backend.DEFAULT_SPEC_LOC_DIR) == (
        "root",
        ".specloc",
        "specifications",
    )
    assert (backend.REFERENCE_DTYPE_ATTR_VALUE, backend.COMPOUND_DTYPE_MIN_STRING_LENGTH) == ("object_reference", 512)
    assert (LocalStore, FsspecStore, Store) == backend.SUPPORTED_ZARR_STORES
    assert issubclass(ZarrIO, HDMFIO)


PARALLEL = "number_of_jobs max_threads_per_process multiprocessing_context"


@pytest.mark.parametrize(
    ("method", "names"),
    [
        ("__init__", "path mode manager storage_options force_overwrite"),
        ("load_namespaces", "namespace_catalog path file storage_options namespaces"),
        ("load_namespaces_io", "namespace_catalog namespaces"),
        ("write", f"container cache_spec link_data exhaust_dci {PARALLEL} consolidate_metadata"),
        ("export", f"src_io container write_args clear_cache cache_spec {PARALLEL} consolidate_metadata"),
        ("write_builder", "builder link_data exhaust_dci export_source consolidate_metadata"),
        ("write_group", "parent builder link_data exhaust_dci export_source"),
        ("write_dataset", "parent builder link_data exhaust_dci force_data export_source"),
        ("write_link", "parent builder export_source"),
        ("write_attributes", "obj attributes"),
    ],
)
def test_arguments_come_in_0_14s_order(method, names):
    assert [item["name"] for item in get_docval(getattr(ZarrIO, method))][: len(names.split())] == names.split()


@pytest.mark.parametrize("options", [{"path": 5}, {"mode": None}, {"unknown": 1}])
def test_a_wrong_argument_is_a_type_error(tmp_path, options):
    with pytest.raises(TypeError):
        ZarrIO(**{"path": tmp_path / "store", "mode": "w"} | options)


def test_can_read(tmp_path, example_file):
    zarr.open_group(tmp_path / "group", mode="w")
    zarr.create_array(tmp_path / "array", shape=(1,), dtype="i4")
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/zarr.json").write_text("{")
    for place in (
        write(tmp_path / "store"),
        str(tmp_path / "group"),
        LocalStore(tmp_path / "group"),
        tmp_path / "array",
    ):
        assert ZarrIO.can_read(path=place) is True
    for place in (tmp_path / "broken", tmp_path / "nothing", tmp_path, example_file, None, 5, "a\0b", "nothing://here"):
        assert ZarrIO.can_read(place) is False
    assert not (tmp_path / "nothing").exists()


def test_loading_namespaces_in_each_way(tmp_path):
    store, expected = write(tmp_path / "store"), {"hdmf-common", "hdmf-experimental"}
    with ZarrIO(store, "r") as io:
        for load in (
            lambda catalog: ZarrIO.load_namespaces(catalog, store),
            lambda catalog: ZarrIO.load_namespaces(catalog, file=io._file),
            lambda catalog: ZarrIO.load_namespaces(catalog, file=zarr.open_group(store, mode="r")),
            io.load_namespaces_io,
        ):
            catalog = NamespaceCatalog()
            dependencies = load(catalog)
            assert set(dependencies) == set(catalog.namespaces) == expected
            assert "DynamicTable" in dependencies["hdmf-experimental"]["hdmf-common"]
        assert io.load_namespaces_io(NamespaceCatalog(), ["hdmf-common"]) == {"hdmf-common": {}}
        with pytest.raises(ValueError, match="Only one of 'path' and 'file'"):
            ZarrIO.load_namespaces(NamespaceCatalog(), store, io._file)
    with pytest.raises(UnsupportedOperation, match="Cannot load namespaces from closed Zarr file"):
        io.load_namespaces_io(NamespaceCatalog())


def test_a_store_without_cached_namespaces_warns(tmp_path):
    store = write(tmp_path / "store", cache_spec=False)
    with pytest.warns(UserWarning, match=f"^No cached namespaces found in {store}$"):
        assert ZarrIO.load_namespaces(NamespaceCatalog(), store) == {}


@pytest.mark.parametrize("consolidate", [True, False])
def test_consolidation_is_a_choice(tmp_path, consolidate):
    store = write(tmp_path / "store", consolidate_metadata=consolidate)
    assert (zarr.open_group(store, mode="r").metadata.consolidated_metadata is not None) == consolidate
    assert column(store)[:].tolist() == [1, 2, 3]


class ProcessIds(GenericDataChunkIterator):
    """Each element is the ID of the process that made it."""

    def __init__(self):
        super().__init__(chunk_shape=(1, 2), buffer_shape=(1, 2))

    def _get_data(self, selection):
        return np.full((1, 2), os.getpid())

    def _get_maxshape(self):
        return (3, 2)

    def _get_dtype(self):
        return np.dtype("i8")


class PicklableProcessIds(ProcessIds):
    def _to_dict(self):
        return {}

    @staticmethod
    def _from_dict(dictionary):
        return PicklableProcessIds()


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_extra_jobs_apply_to_iterators_that_can_be_pickled(tmp_path):
    options = {"number_of_jobs": 2, "max_threads_per_process": 1, "multiprocessing_context": "fork"}
    makers = column(write(tmp_path / "many", table(PicklableProcessIds()), **options))[:]
    assert makers.all()
    assert os.getpid() not in makers
    with pytest.warns(UserWarning, match="cannot be pickled"):
        assert_array_equal(
            column(write(tmp_path / "one", table(ProcessIds()), **options))[:], np.full((3, 2), os.getpid())
        )


def test_arguments_meant_for_hdf5_are_accepted(tmp_path):
    with ZarrIO(write(tmp_path / "store", expandable=("VectorData",)), "r", get_manager()) as source:
        with ZarrIO(tmp_path / "copy", "w") as io:
            io.export(source, write_args={"link_data": False, "exhaust_dci": False, "expandable": ()}, clear_cache=True)
        with ZarrIO(tmp_path / "other", "w") as io, pytest.raises(TypeError, match="unrecognized write_args: unknown"):
            io.export(source, write_args={"unknown": 1})
    assert column(tmp_path / "copy")[:].tolist() == [1, 2, 3]


def test_exporting_plain_hdmf_from_hdf5(tmp_path):
    with HDF5IO(tmp_path / "file.h5", "w", manager=get_manager()) as io:
        io.write(table())
    with HDF5IO(tmp_path / "file.h5", "r", manager=get_manager()) as source, ZarrIO(tmp_path / "store", "w") as io:
        io.export(source, source.read())
    assert column(tmp_path / "store")[:].tolist() == [1, 2, 3]
    with ZarrIO(tmp_path / "other", "w") as io, pytest.raises(UnsupportedOperation, match="closed"):
        io.export(source)


@pytest.mark.parametrize("mode", ["r", "r-", "r+", "a"])
def test_export_needs_a_mode_that_creates(tmp_path, mode):
    with (
        ZarrIO(write_arrays(tmp_path / "source", data=[1]), "r") as source,
        ZarrIO(write_arrays(tmp_path / "store", data=[2]), mode) as io,
        pytest.raises(UnsupportedOperation, match=r"Cannot export to file .* Please use mode 'w'"),
    ):
        io.export(source)


@pytest.mark.parametrize(
    ("data", "expected"),
    [("a", str), ([b"a"], str), ([[1.5]], float), (np.ones((2, 2), "i2"), np.int16), (np.array(3), int), (True, bool)],
)
def test_get_type(data, expected):
    assert ZarrIO.get_type(data) is expected


@pytest.mark.parametrize("data", [[], [[]], np.zeros(0)])
def test_empty_data_has_no_type(data):
    with pytest.raises(ValueError, match="empty data"):
        ZarrIO.get_type(data)


@pytest.fixture
def store(tmp_path):
    return write_arrays(tmp_path / "store", old=[1, 2])


def add(io, name):
    io.write_builder(GroupBuilder("root", datasets=[DatasetBuilder(name, [3])]))


def names(store):
    return sorted(zarr.open_group(store, mode="r"))


def test_opening_and_closing_can_be_repeated(store):
    io = ZarrIO(store, "r")
    root, array = io._file, io.read_builder()["old"].data
    io.open()
    assert (io.is_open(), io.is_remote(), io.mode, io._ZarrIO__mode) == (True, False, "r", "r")
    assert io._file is io._ZarrIO__file is root
    io.close()
    io.close()
    assert (io.is_open(), io._file, array[:].tolist()) == (False, None, [1, 2])
    with pytest.raises(UnsupportedOperation, match="closed"):
        io.read_builder()
    io.open()
    assert "old" in io._file
    io.close()


@pytest.mark.parametrize("mode", ["w", "w-", "x", "a"])
def test_opening_again_does_not_replace(tmp_path, mode):
    with ZarrIO(tmp_path / "store", mode) as io:
        add(io, "first")
        io.close()
        io.open()
        add(io, "second")
    assert names(tmp_path / "store") == ["first", "second"]


@pytest.mark.parametrize(("mode", "expected"), [("w", ["new"]), ("a", ["new", "old"]), ("r+", ["new", "old"])])
def test_modes_that_change_a_store(store, mode, expected):
    with ZarrIO(store, mode) as io:
        add(io, "new")
    assert names(store) == expected


@pytest.mark.parametrize(
    ("mode", "error"),
    [
        ("r", UnsupportedOperation),
        ("r-", UnsupportedOperation),
        ("w-", FileExistsError),
        ("x", FileExistsError),
        ("rw", ValueError),
    ],
)
def test_modes_that_do_not(store, mode, error):
    before = snapshot(store)
    with pytest.raises(error), ZarrIO(store, mode) as io:
        add(io, "new")
    assert snapshot(store) == before


@pytest.mark.parametrize("mode", ["r", "r-", "r+"])
def test_modes_that_need_a_store(tmp_path, mode):
    with pytest.raises(FileNotFoundError, match="nothing"):
        ZarrIO(tmp_path / "nothing", mode)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("mode", ["r+", "a", "w"])
def test_a_read_only_store_object_is_respected(store, mode):
    with pytest.raises(ValueError, match="read-only"):
        ZarrIO(LocalStore(store, read_only=True), mode)


def test_a_file_is_replaced_only_by_force_and_a_foreign_folder_never(tmp_path):
    (tmp_path / "file").write_text("notes")
    with pytest.raises(FileExistsError, match="force_overwrite"):
        ZarrIO(tmp_path / "file", "w")
    with pytest.raises(FileExistsError, match="never replaced"):
        ZarrIO(tmp_path, "w", force_overwrite=True)
    assert (tmp_path / "file").read_text() == "notes"
    with ZarrIO(tmp_path / "file", "w", force_overwrite=True) as io:
        add(io, "new")
    assert names(tmp_path / "file") == ["new"]


def test_an_io_that_is_dropped_warns_and_loses_nothing(store):
    io = ZarrIO(store, "r+")
    io._file["old"][0] = 9
    with pytest.warns(ResourceWarning, match="not closed"):
        del io
        gc.collect()
    assert ZarrIO(store, "r")._file["old"][:].tolist() == [9, 2]


@pytest.mark.parametrize("is_dropped", [True, False])
@pytest.mark.parametrize("is_saved", [True, False])
def test_a_path_is_free_again_once_its_store_is_deleted(tmp_path, is_dropped, is_saved):
    """Test suites often leave an IO open, delete its folder, and use the same path for the next test."""
    first = ZarrIO(tmp_path / "store", "w")
    add(first, "old") if is_saved else first.write_dataset(first._file, DatasetBuilder("old", [1]))
    shutil.rmtree(tmp_path / "store")
    if is_dropped:
        first = None
    with ZarrIO(tmp_path / "store", "w") as io:
        add(io, "new")
    if first is not None:
        first.close()
    assert names(tmp_path / "store") == ["new"]


@pytest.fixture
def io(tmp_path):
    with ZarrIO(tmp_path / "store", "w") as io:
        yield io


@pytest.mark.parametrize("name", ["a/b", "..", "zarr.json"])
def test_a_name_that_would_break_the_store_is_refused(io, name):
    with pytest.raises(ValueError, match="cannot store the name"):
        io.write_dataset(io._file, DatasetBuilder(name, [1]))
    io.write_dataset(io._file, DatasetBuilder("fine", [1]))
    assert list(saved(io).datasets) == ["fine"]


def test_a_node_of_another_store_is_written_there(io, tmp_path):
    other = zarr.open_group(tmp_path / "other", mode="w")
    io.write_attributes(other, {"a": 1})
    assert io.write_dataset(other, DatasetBuilder("data", [1, 2]))[:].tolist() == [1, 2]
    assert other.attrs["a"] == zarr.open_group(tmp_path / "other").attrs["a"] == 1
    assert other["data"][:].tolist() == [1, 2]
    assert (list(io._file), dict(io._file.attrs)) == ([], {})


def test_what_is_written_and_where(io):
    inner = GroupBuilder("inner")
    root = GroupBuilder("root", groups=[GroupBuilder("outer", groups=[inner])])
    assert (io.get_written(inner), io.get_builder_exists_on_disk(inner)) == (False, False)
    assert io.get_builder_disk_path(inner) == f"{io.path}/outer/inner"
    assert io.get_builder_disk_path(inner, "elsewhere") == "elsewhere/outer/inner"
    io.write_builder(root)
    assert all([io.get_written(inner), io.get_written(inner, check_on_disk=True), io.get_builder_exists_on_disk(inner)])
    del io._file["outer/inner"]
    assert (io.get_written(inner), io.get_written(inner, check_on_disk=True)) == (True, False)


def test_nodes_lead_to_what_was_read_from_them(example_store):
    with NWBZarrIO(example_store, "r") as io:
        nodes = [io._file["acquisition/lfp"], zarr.open_group(example_store, mode="r")["acquisition/lfp"]]
        with pytest.raises(ValueError, match="/acquisition/lfp has not been built"):
            io.get_container(nodes[0])
        nwbfile = io.read()
        for node in nodes:
            assert io.get_builder(node) is io.read_builder()["acquisition/lfp"]
            assert io.get_container(node) is nwbfile.acquisition["lfp"]
        assert io.get_written(io.get_builder(nwbfile.acquisition["lfp"].data))


@pytest.mark.parametrize(
    "reference",
    [
        "/units/id",
        "units/id",
        np.array("/units/id"),
        {"source": ".", "path": "/units/id"},
        json.dumps({"source": ".", "path": "/units/id"}),
        ZarrReference("../example.nwb.zarr", "/units/id", object_id="from 0.13"),
    ],
    ids=repr,
)
def test_resolve_ref(example_store, reference):
    with ZarrIO(example_store, "r") as io:
        assert io.resolve_ref(reference) == ("id", io._file["units/id"])


def test_resolve_ref_of_the_root_and_of_nothing(example_store):
    with ZarrIO(example_store, "r") as io:
        assert io.resolve_ref(ZarrReference(".")) == io.resolve_ref("/") == ("root", io._file)
        with pytest.raises(ValueError, match=f"Found bad link to object /nothing in file {example_store}"):
            io.resolve_ref("/nothing")
