import numcodecs
import numpy as np
import pynwb
import pytest
import zarr
from hdmf.data_utils import DataChunkIterator
from numpy.testing import assert_array_equal

from hdmf_zarr import NWBZarrIO, ZarrDataIO
from tests.support.files import load, nwbfile_with, open_nwb, save, series
from tests.support.oracle import contents
from tests.support.tools import tool

VALUES = np.arange(6000, dtype="i2").reshape(1500, 4)
DATA = "acquisition/series/data"


@pytest.fixture(scope="module")
def helpers():
    """neuroconv reads a name that zarr 3 has dropped, so its users have to set that first."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zarr, "codec_registry", numcodecs.registry.codec_registry, raising=False)
        yield tool("neuroconv.tools.nwb_helpers")


def values_in(path):
    """All but what differs between two writes of the same session, or between versions of its schema."""
    with open_nwb(path) as io:
        found = contents(io.read_builder())
    return {key: value for key, value in found.items() if not key.endswith(("@object_id", "file_create_date"))}


def test_the_default_configuration_writes_what_hdf5_gets(helpers, fresh_session, twin, tmp_path):
    helpers.configure_and_write_nwbfile(fresh_session, tmp_path / "store.nwb.zarr", backend="zarr")
    assert values_in(tmp_path / "store.nwb.zarr") == values_in(twin)
    assert pynwb.validate(path=tmp_path / "store.nwb.zarr") == []


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("compressors", "expected"),
    [
        (["gzip"], numcodecs.GZip(1)),
        (["zstd"], numcodecs.Zstd()),
        (["blosc"], numcodecs.Blosc()),
        (["lzma"], numcodecs.LZMA()),
        (["shuffle", "gzip"], numcodecs.Blosc("zlib", 1, numcodecs.Blosc.SHUFFLE)),
        (None, None),
    ],
)
def test_chosen_chunks_and_codecs_are_used(helpers, tmp_path, compressors, expected, streamed):
    nwbfile = nwbfile_with(series(data=DataChunkIterator(VALUES, buffer_size=400) if streamed else VALUES))
    configuration = helpers.get_default_backend_configuration(nwbfile, backend="zarr")
    configuration.dataset_configurations[DATA].chunk_shape = (500, 2)
    configuration.dataset_configurations[DATA].compressors = compressors
    helpers.configure_and_write_nwbfile(nwbfile, tmp_path / "store", backend_configuration=configuration)
    data = load(tmp_path / "store").acquisition["series"].data
    assert (data.chunks, data.compressor) == ((500, 2), expected)
    assert_array_equal(zarr.open_array(tmp_path / "store" / DATA, mode="r")[:], VALUES, strict=True)


def test_the_configuration_of_a_store_is_read_and_used_again(helpers, tmp_path):
    delta, zstd = numcodecs.Delta("i2"), numcodecs.Zstd(5)
    data = ZarrDataIO(VALUES, chunks=(300, 4), filters=[delta], compressor=zstd)
    with NWBZarrIO(save(nwbfile_with(series(data=data)), tmp_path / "store"), "r") as io:
        found = helpers.get_existing_backend_configuration(io.read()).dataset_configurations[DATA]
    assert (found.chunk_shape, found.filters, found.compressors) == ((300, 4), [delta], [zstd])
    again = load(save(nwbfile_with(series(data=ZarrDataIO(VALUES, **found.get_data_io_kwargs()))), tmp_path / "again"))
    data = again.acquisition["series"].data
    assert (data.filters, data.compressor) == ((delta,), zstd)
    assert_array_equal(data[:], VALUES, strict=True)


def test_appending_configures_only_what_is_new(helpers, example_store):
    with NWBZarrIO(example_store, "r+") as io:
        nwbfile = io.read()
        nwbfile.add_acquisition(series(data=VALUES))
        configuration = helpers.get_default_backend_configuration(nwbfile, backend="zarr")
        assert list(configuration.dataset_configurations) == [DATA]
        helpers.configure_backend(nwbfile, configuration)
        io.write(nwbfile)
    assert_array_equal(load(example_store).acquisition["series"].data[:], VALUES, strict=True)


def test_repacking_hdf5_as_zarr(helpers, twin, tmp_path):
    helpers.repack_nwbfile(nwbfile_path=twin, export_nwbfile_path=tmp_path / "store", export_backend="zarr")
    assert values_in(tmp_path / "store") == values_in(twin)


@pytest.mark.parametrize(("backend", "name"), [("zarr", "repacked.nwb.zarr"), ("hdf5", "repacked.nwb")])
def test_repacking_a_store(helpers, store, twin, tmp_path, backend, name):
    helpers.repack_nwbfile(nwbfile_path=store, export_nwbfile_path=tmp_path / name, export_backend=backend)
    assert values_in(tmp_path / name) == values_in(twin)
