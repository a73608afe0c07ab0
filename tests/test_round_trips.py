"""Every way of writing a file, by every way of reading it, against what the HDF5 backend does."""

import shutil

import pytest
from pynwb import NWBHDF5IO, validate

from hdmf_zarr import NWBZarrIO, convert, verify
from tests.support.files import open_nwb, rich_nwbfile, save
from tests.support.oracle import assert_same_contents, contents


def export(source, target, *, reads=None, **options):
    with open_nwb(source) as reader, open_nwb(target, "w") as writer:
        nwbfile = reader.read() if reads == "containers" else None
        if reads == "builders":
            reader.read_builder()
        writer.export(reader, nwbfile, **options)
    return target


def write_builders(source, target):
    with NWBHDF5IO(source, "r") as reader, NWBZarrIO(target, "w") as writer:
        writer.write_builder(reader.read_builder())


def converted(source, target, **options):
    convert(source, target, **options)
    return target


WRITERS = {
    "export": export,
    "export of builders": lambda source, target: export(source, target, reads="builders"),
    "export of containers": lambda source, target: export(source, target, reads="containers"),
    "write_builder": write_builders,
    "convert": converted,
    "convert to tiny shards": lambda source, target: converted(source, target, chunk_bytes=512, shard_bytes=4096),
    "convert without compression": lambda source, target: converted(source, target, compression="none"),
}
READERS = {
    "directly": lambda store: store,
    "after a move": lambda store: shutil.move(store, store.with_name("moved.zarr")),
    "through an export": lambda store: export(store, store.with_name("next.zarr")),
    "through rebuilt containers": lambda store: export(store, store.with_name("next.zarr"), reads="containers"),
    "through convert": lambda store: converted(store, store.with_name("next.zarr"), compression="lz4"),
    "through hdmf's HDF5 export": lambda store: export(
        store, store.with_name("next.nwb"), write_args={"link_data": False}
    ),
    "through convert to HDF5": lambda store: converted(store, store.with_name("next.nwb")),
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = save(rich_nwbfile(), tmp_path_factory.mktemp("original") / "rich.nwb")
    with NWBHDF5IO(path, "r") as io:
        return path, contents(io.read_builder())


@pytest.fixture(scope="module", params=WRITERS)
def written(request, original, tmp_path_factory):
    store = tmp_path_factory.mktemp("written") / "rich.zarr"
    WRITERS[request.param](original[0], store)
    return store


@pytest.mark.filterwarnings("ignore:No cached namespaces")
@pytest.mark.parametrize("reader", READERS)
def test_reads_as_the_original(original, written, reader, tmp_path):
    store = shutil.copytree(written, tmp_path / "rich.zarr")
    with open_nwb(READERS[reader](store)) as io:
        assert_same_contents(io, original[1])


def test_is_verified_against_the_original(original, written):
    assert [fault for fault in verify(written, against=original[0]) if fault.path != "/specifications"] == []


def without_identity(found):
    return {key: value for key, value in found.items() if not key.endswith(("@object_id", "/file_create_date"))}


def test_writing_from_memory_equals_the_hdf5_backend(original, tmp_path):
    with NWBZarrIO(save(rich_nwbfile(), tmp_path / "rich.zarr"), "r") as io:
        assert_same_contents(without_identity(contents(io.read_builder())), without_identity(original[1]))
        assert validate(io=io) == []
