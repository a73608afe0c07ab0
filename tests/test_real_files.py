"""Files that other tools and older releases wrote, exported by every route."""

from contextlib import suppress

import pytest
from pynwb import NWBHDF5IO, TimeSeries, validate

from hdmf_zarr import NWBZarrIO, convert, verify
from tests.support.files import series
from tests.support.oracle import assert_same_contents, contents
from tests.support.shared_data import data_files

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.parametrize("path", data_files("real/*.nwb"))]


def readable(path):
    """An IO that has not read anything yet, on a file that pynwb can read."""
    try:
        with NWBHDF5IO(path, "r") as io:
            io.read()
    except Exception as error:
        pytest.skip(f"pynwb cannot read it: {error!r:.80}")
    return NWBHDF5IO(path, "r")


def validation_errors(io):
    try:
        return len(validate(io=io))
    except Exception:
        return float("inf")


def test_converts_to_an_equal_store(path, tmp_path):
    convert(path, tmp_path / "out.zarr")
    assert verify(tmp_path / "out.zarr", against=path) == []


@pytest.mark.parametrize("reads_first", [False, True])
def test_exports_and_reads_back_equal(path, tmp_path, reads_first):
    with readable(path) as source, NWBZarrIO(tmp_path / "out.zarr", "w") as io:
        io.export(source, source.read() if reads_first else None, {"link_data": False})
    assert verify(tmp_path / "out.zarr", against=path) == []
    with NWBHDF5IO(path, "r") as source, NWBZarrIO(tmp_path / "out.zarr", "r") as io:
        original = source.read()
        assert len(io.read().all_children()) == len(original.all_children())
        assert_same_contents(io, source)
        if not reads_first:
            assert validation_errors(io) <= validation_errors(source)


def test_an_edit_is_exported_and_loses_nothing(path, tmp_path):
    with readable(path) as source, NWBZarrIO(tmp_path / "out.zarr", "w") as io:
        nwbfile = source.read()
        before = contents(source.read_builder())
        nwbfile.add_acquisition(TimeSeries(name="added", data=[1, 2, 3], unit="V", rate=1.0))
        io.export(source, nwbfile)
    with NWBZarrIO(tmp_path / "out.zarr", "r") as io:
        assert io.read().acquisition["added"].data[:].tolist() == [1, 2, 3]
        after, errors = contents(io.read_builder()), validation_errors(io)
    # hdmf's own export is the judge of what a newer schema asks for.
    with NWBHDF5IO(path, "r") as source, NWBHDF5IO(tmp_path / "out.nwb", "w") as io, suppress(Exception):
        source.read().add_acquisition(series("added"))
        io.export(source, source.read(), {"link_data": False})
    with NWBHDF5IO(path, "r") as source:
        allowed = validation_errors(source)
    with suppress(Exception), NWBHDF5IO(tmp_path / "out.nwb", "r") as io:
        upgraded, allowed = contents(io.read_builder()), max(allowed, validation_errors(io))
        before |= {key: value for key, value in upgraded.items() if key in before and value == after.get(key)}
    assert errors <= allowed
    # hdmf stamps whatever it rebuilds with its own version of the schema.
    kept = {key: value for key, value in before.items() if key != "@nwb_version"}
    assert_same_contents({key: after.get(key, "absent") for key in kept}, kept)
