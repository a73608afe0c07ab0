import numpy as np
import pytest

from hdmf_zarr import NWBZarrIO, ZarrDataIO
from tests.support.files import load, nwbfile_with, save, series
from tests.support.tools import tool

nwbinspector = tool("nwbinspector")


def findings(path):
    # That check imports dandischema, which is not installed with nwbinspector.
    messages = nwbinspector.inspect_nwbfile(path, ignore=["check_experimenter_form"])
    return sorted(
        (message.importance.name, message.check_function_name, message.object_name or "", message.location or "")
        for message in messages
    )


@pytest.fixture(scope="module")
def expected(twin):
    return findings(twin)


def test_the_findings_are_those_for_hdf5(store, expected):
    assert len(expected) > 5
    assert not [finding for finding in expected if finding[0] in ("ERROR", "PYNWB_VALIDATION")]
    assert findings(store) == expected


@pytest.mark.parametrize(("compressors", "is_reported"), [(False, True), (True, False), (None, False)])
def test_it_sees_whether_an_array_is_compressed(tmp_path, compressors, is_reported):
    data = ZarrDataIO(np.zeros(1000), compressors=compressors)
    found = load(save(nwbfile_with(series(data=data)), tmp_path / "store")).acquisition["series"]
    message = tool("nwbinspector.checks").check_small_dataset_compression(found, mb_lower_bound=0.001)
    assert (message is not None and "data is not compressed" in message.message) == is_reported


def test_it_sees_whether_the_io_is_open(example_store):
    is_open = tool("nwbinspector.testing").check_zarr_io_open
    with NWBZarrIO(example_store, "r") as io:
        assert is_open(io)
    assert not is_open(io)
