"""``ZarrIO`` as a whole. Its parts are tested under ``facade``."""

import multiprocessing
import os

import numpy as np
import pytest
import zarr
from hdmf.backends.errors import UnsupportedOperation
from hdmf.backends.hdf5 import HDF5IO
from hdmf.backends.io import HDMFIO
from hdmf.build import DatasetBuilder, GroupBuilder, LinkBuilder
from hdmf.common import DynamicTable, VectorData, get_manager
from hdmf.data_utils import DataChunkIterator, GenericDataChunkIterator
from hdmf.spec import NamespaceCatalog
from hdmf.utils import get_docval
from numpy.testing import assert_array_equal
from zarr.abc.store import Store
from zarr.storage import FsspecStore, LocalStore

from hdmf_zarr import ZarrIO, backend
from hdmf_zarr.utils import ZarrSpecWriter
from tests.support.arrays import stored, write_arrays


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


def test_the_newest_cached_version_is_loaded(tmp_path):
    with ZarrIO(tmp_path / "store", "w") as io:
        io.write_attributes(io._file, {".specloc": "specifications"})
        for version in ("2.10.0", "2.9.0"):
            writer = ZarrSpecWriter(io._file.require_group(f"specifications/lab/{version}"))
            writer.write_spec({"groups": [{"data_type_def": "Rig", "doc": version}]}, "rig")
            namespace = {"name": "lab", "doc": "a lab", "version": version, "schema": [{"source": "rig"}]}
            writer.write_namespace(namespace, "namespace")
    catalog = NamespaceCatalog()
    ZarrIO.load_namespaces(catalog, tmp_path / "store")
    assert catalog.get_namespace("lab").version == "2.10.0"


def test_builders_are_read_once_and_links_point_into_the_tree(tmp_path):
    data = DatasetBuilder("data", [1, 2])
    root = GroupBuilder("root", datasets=[data], links=[LinkBuilder(data, "alias")], attributes={"best": data})
    with ZarrIO(tmp_path / "store", "w", get_manager()) as io:
        io.write_builder(root, cache_spec=True)
    with ZarrIO(tmp_path / "store", "r") as io:
        root = io.read_builder()
        assert "specifications" in io._file
        assert root is io.read_builder()
        assert (root.name, root.source, list(root.groups), list(root.attributes)) == ("root", io.source, [], ["best"])
        assert root["alias"].builder is root.attributes["best"] is root["data"]


@pytest.mark.parametrize("consolidate", [True, False])
def test_consolidation_is_a_choice(tmp_path, consolidate):
    store = write(tmp_path / "store", consolidate_metadata=consolidate)
    assert (zarr.open_group(store, mode="r").metadata.consolidated_metadata is not None) == consolidate
    assert column(store)[:].tolist() == [1, 2, 3]


@pytest.mark.parametrize("link_data", [True, False])
def test_link_data_chooses_between_a_link_and_a_copy(tmp_path, link_data):
    with ZarrIO(tmp_path / "store", "w") as io:
        io.write_builder(
            GroupBuilder("root", datasets=[DatasetBuilder("x", stored(tmp_path / "raw", [4, 5]))]), link_data
        )
    root = ZarrIO(tmp_path / "store", "r").read_builder()
    assert ("x" in root.links) == link_data
    assert getattr(root["x"], "builder", root["x"]).data[:].tolist() == [4, 5]


def test_an_array_that_stands_alone_is_copied(tmp_path):
    array = zarr.create_array(tmp_path / "array", data=np.arange(3))
    assert stored(tmp_path / "store", array)[:].tolist() == [0, 1, 2]


@pytest.mark.parametrize(("exhaust_dci", "expected"), [(True, "aaabbb"), (False, "ababab")])
def test_iterators_run_one_by_one_or_in_turn(tmp_path, exhaust_dci, expected):
    order = []

    class Noting(DataChunkIterator):
        name = None

        def __next__(self):
            chunk = super().__next__()
            order.append(self.name)
            return chunk

    builders = [DatasetBuilder(name, Noting(range(3))) for name in "ab"]
    for builder in builders:
        builder.data.name = builder.name
    with ZarrIO(tmp_path / "store", "w") as io:
        io.write_builder(GroupBuilder("root", datasets=builders), exhaust_dci=exhaust_dci)
        assert io._file["b"][:].tolist() == [0, 1, 2]
    assert "".join(order) == expected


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
