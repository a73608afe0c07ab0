"""The helper classes of ``hdmf_zarr.utils``."""

import copy
import json
import pickle

import numpy as np
import pytest
import zarr
from hdmf.build import DatasetBuilder
from hdmf.data_utils import DataChunkIterator
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info
from zarr.storage import LocalStore, MemoryStore

import hdmf_zarr
from hdmf_zarr import ZarrIO
from hdmf_zarr.utils import ZarrIODataChunkIteratorQueue, ZarrReference, ZarrSpecReader, ZarrSpecWriter, get_store_path


@pytest.fixture(params=["ours", "zarr's"])
def group(request, tmp_path):
    if request.param == "ours":
        with ZarrIO(tmp_path / "store", "w") as io:
            yield io._file
    else:
        yield zarr.open_group(tmp_path / "store", mode="w")


def test_names_are_where_programs_import_them_from():
    assert hdmf_zarr.ZarrDataIO is hdmf_zarr.utils.ZarrDataIO
    assert hdmf_zarr.ZarrIO is hdmf_zarr.backend.ZarrIO
    assert hdmf_zarr.NWBZarrIO is hdmf_zarr.nwb.NWBZarrIO
    assert tuple(map(int, hdmf_zarr.__version__.split(".")[:2])) >= (0, 14)


def test_a_reference_is_a_dict_with_attributes():
    reference = ZarrReference()
    assert reference == {"source": None, "path": None}
    reference.source, reference["path"] = ".", "/a"
    assert (reference["source"], reference.path, reference.object_id) == (".", "/a", None)
    assert (
        json.loads(json.dumps(reference)) == pickle.loads(pickle.dumps(reference)) == copy.copy(reference) == reference
    )
    assert ZarrReference(".", "/a", "id", "root id") == reference | {"object_id": "id", "source_object_id": "root id"}
    with pytest.raises(TypeError):
        ZarrReference(1, 2)


def test_get_store_path(group, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "alias").symlink_to("store")
    assert get_store_path(group.store) == get_store_path(LocalStore("alias")) == str(tmp_path / "store")
    memory = MemoryStore()
    assert get_store_path(memory) == str(memory)


def test_schemas_go_into_any_group_and_come_back(group, tmp_path):
    writer, reader = ZarrSpecWriter(group), ZarrSpecReader(group)
    writer.write_spec({"groups": []}, "lab.extensions")
    array = writer.write_spec({"groups": [{"doc": "é"}]}, "lab.extensions")
    writer.write_namespace({"name": "lab"}, "namespace")
    assert (array.shape, ZarrSpecWriter.stringify({"a": [1, 2]})) == ((), '{"a":[1,2]}')
    assert reader.read_spec("lab.extensions") == {"groups": [{"doc": "é"}]}
    assert reader.read_namespace("namespace") == [{"name": "lab"}]
    assert reader.source == f"{tmp_path / 'store'}:/"
    with pytest.raises(KeyError):
        reader.read_spec("nothing")


def test_the_queue_fills_arrays_and_grows_them(group):
    queue, values = ZarrIODataChunkIteratorQueue(), np.arange(22).reshape(11, 2)
    for name in "ab":
        queue.append(
            group.create_array(name, shape=(1, 2), chunks=(3, 2), dtype="i8"),
            DataChunkIterator(iter(values), buffer_size=4),
        )
    assert len(queue) == 2
    queue.exhaust_queue()
    assert not queue
    for name in "ab":
        assert_array_equal(group[name][:], values, strict=True)


def test_the_queue_fills_what_write_dataset_gave(tmp_path):
    with ZarrIO(tmp_path / "store", "w") as io:
        queue = ZarrIODataChunkIteratorQueue(number_of_jobs=2)
        queue.append(io.write_dataset(io._file, DatasetBuilder("data", [], dtype="int64")), DataChunkIterator(range(3)))
        queue.exhaust_queue()
    assert zarr.open_array(tmp_path / "store/data")[:].tolist() == [0, 1, 2]


def test_the_worker_hooks():
    def operation(context, *arguments):
        return context, arguments, {pool["num_threads"] for pool in threadpool_info()} - {1}

    ZarrIODataChunkIteratorQueue.initializer_wrapper(operation, lambda start: {"start": start}, [5], 1)
    result = ZarrIODataChunkIteratorQueue.function_wrapper(("a", "b"))
    assert result == ({"start": 5, "max_threads_per_process": 1}, ("a", "b"), set())
