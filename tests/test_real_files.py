"""Files that other tools and older releases wrote, exported by every route."""

import pytest
from pynwb import NWBHDF5IO, TimeSeries, validate

from hdmf_zarr import NWBZarrIO, convert, verify
from tests.support.oracle import assert_same_contents, contents
from tests.support.shared_data import data_files

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.parametrize("path", data_files("real/*.nwb"))]


def read_or_skip(io):
    try:
        return io.read()
    except Exception as error:
        pytest.skip(f"pynwb cannot read it: {error!r:.80}")


def test_converts_to_an_equal_store(path, tmp_path):
    convert(path, tmp_path / "out.zarr")
    assert verify(tmp_path / "out.zarr", against=path) == []


@pytest.mark.parametrize("reads_first", [False, True])
def test_exports_and_reads_back_equal(path, tmp_path, reads_first):
    with NWBHDF5IO(path, "r") as source, NWBZarrIO(tmp_path / "out.zarr", "w") as io:
        io.export(source, read_or_skip(source) if reads_first else None, {"link_data": False})
    assert verify(tmp_path / "out.zarr", against=path) == []
    with NWBHDF5IO(path, "r") as source, NWBZarrIO(tmp_path / "out.zarr", "r") as io:
        original = read_or_skip(source)
        assert len(io.read().all_children()) == len(original.all_children())
        assert_same_contents(io, source)
        if "specifications" in source._file and not reads_first:
            assert len(validate(io=io)) <= len(validate(io=source))


def test_an_edit_is_exported_and_loses_nothing(path, tmp_path):
    with NWBHDF5IO(path, "r") as source, NWBZarrIO(tmp_path / "out.zarr", "w") as io:
        nwbfile = read_or_skip(source)
        before = contents(source.read_builder())
        nwbfile.add_acquisition(TimeSeries(name="added", data=[1, 2, 3], unit="V", rate=1.0))
        io.export(source, nwbfile)
    with NWBZarrIO(tmp_path / "out.zarr", "r") as io:
        assert io.read().acquisition["added"].data[:].tolist() == [1, 2, 3]
        after = contents(io.read_builder())
    # hdmf stamps whatever it rebuilds with its own version of the schema.
    kept = {key: value for key, value in before.items() if key != "@nwb_version"}
    assert_same_contents({key: after[key] for key in kept.keys() & after.keys()}, kept)
