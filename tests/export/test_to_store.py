import pytest
from pynwb import NWBHDF5IO

from hdmf_zarr import NWBZarrIO
from hdmf_zarr.errors import UnsupportedDataError
from tests.export.exporting import differing, export
from tests.support.files import nwbfile_with, save, series


def test_without_cached_schemas(source):
    assert not (export(source, lambda nwb: None, cache_spec=False) / "specifications").exists()


def test_a_source_inside_the_destination_survives(example_file, example_store):
    inner = example_store / "inner.nwb"
    inner.write_bytes(example_file.read_bytes())
    with (
        NWBHDF5IO(inner, "r") as reader,
        NWBZarrIO(example_store, "w") as writer,
        pytest.raises(UnsupportedDataError, match="would delete"),
    ):
        writer.export(reader)
    assert inner.read_bytes() == example_file.read_bytes()


@pytest.mark.parametrize("name", ["bare.nwb", "bare.zarr"])
def test_a_source_without_schemas_gets_them(tmp_path, name):
    source = save(nwbfile_with(series()), tmp_path / name, cache_spec=False)
    target = export(source, lambda nwb: None)
    assert {"core", "hdmf-common"} <= {path.name for path in (target / "specifications").iterdir()}
    assert differing(target, source) == set()
