import h5py
import numpy as np
import pytest
import zarr

from hdmf_zarr import convert, open_nwb, verify
from hdmf_zarr.cli import main
from hdmf_zarr.errors import HdmfZarrWarning, RuleError, SourceError
from tests.servers.files import Interrupted, interrupt_at
from tests.support.archive import RAW

RULES = [
    {"type": "ElectricalSeries", "chunks": [1000, 4], "shards": [4000, 8]},
    {"type": "TimeSeries", "min_size": "100kB", "compression": "lz4"},
]


def test_rules_set_layouts_by_inherited_type_and_size(session):
    convert(session, store := session.with_suffix(".zarr"), rules=RULES, compression="none", verify=True)
    data, times, speed = (
        zarr.open(store)[f"acquisition/{name}"] for name in ("raw/data", "raw/timestamps", "speed/data")
    )
    assert (data.chunks, data.shards) == ((1000, 4), (4000, 8))
    assert ["lz4" in str(each.compressors) for each in (data, times, speed)] == [True, True, False]
    assert np.array_equal(data[:], RAW)


def test_rules_and_exclusions_hold_for_hdf5_too(session):
    convert(session, store := session.with_suffix(".zarr"))
    rules = [{"path": "**/raw", "chunks": [500, 2], "compression": "gzip", "level": 7}]
    convert(store, back := session.with_suffix(".h5"), rules=rules, exclude="/units", verify=True)
    with h5py.File(back) as file:
        data = file["acquisition/raw/data"]
        assert (data.chunks, data.compression_opts, "units" in file) == ((500, 2), 7, False)
    assert verify(back, store) == []


def test_a_copy_without_the_raw_data_opens_and_verifies_as_that(session, capsys):
    store = session.with_suffix(".zarr")
    report = convert(session, store, exclude=["/acquisition/r*", "/units/obs_intervals"])
    assert report.outcomes[0].excluded == ["/acquisition/raw", "/units/obs_intervals"]
    with open_nwb(store) as io:
        nwbfile = io.read()
        assert sorted(nwbfile.acquisition) == ["camera", "speed"]
        assert list(nwbfile.units.to_dataframe()) == ["spike_times"]
    assert main(["verify", str(store), "--against", str(session)]) == 0
    assert "but for what was left out: /acquisition/raw" in capsys.readouterr().out
    with h5py.File(session, "r+") as file:
        file["acquisition/other"] = 1
    assert [fault.path for fault in verify(store, session)] == ["/acquisition/other"]


def test_a_group_that_every_file_has_is_emptied(session):
    convert(session, store := session.with_suffix(".zarr"), exclude=["/acquisition", "/intervals"])
    assert list(zarr.open(store)["acquisition"]) == []
    assert verify(store, session) == verify(store) == []


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("/acquisition/speed", "/intervals/epochs/timeseries refers to /acquisition/speed"),
        ("/general/devices", "shank/device links to /general/devices/probe"),
        ("/acquisition/raw/data", "/acquisition/raw would not open"),
        ("/units/spike_times_index", "index of a column"),
        ("/", "root"),
        ("raw", r"matches nothing.*\*\*/raw"),
        ("/specifications", "matches nothing"),
    ],
)
def test_what_cannot_be_left_out_is_refused_by_name(pattern, message, session, tmp_path):
    with pytest.raises(RuleError, match=message):
        convert(session, tmp_path / "out", exclude=pattern)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("condition", [{"path": "/acquisition/raw"}, {"type": "ElectricalSeries"}])
def test_a_link_that_is_left_out_brings_nothing_along(condition, lab):
    convert(lab / "a.nwb", lab / "a.zarr", rules=[condition | {"exclude": True}], verify=True)
    assert not (lab / "a.zarr/general/extracellular_ephys").exists()
    assert verify(lab / "a.zarr", lab / "a.nwb") == []


def test_a_rule_without_a_say_is_warned_of(session):
    with pytest.warns(HdmfZarrWarning, match="rule 2.*no effect"):
        convert(session, session.with_suffix(".zarr"), rules=[{"compression": "lz4"}, RULES[1]])


def test_only_the_same_rules_resume(session):
    store = session.with_suffix(".zarr")
    with pytest.raises(Interrupted):
        convert(session, store, rules=RULES, progress=interrupt_at(0.5))
    with pytest.raises(SourceError, match="options have changed"):
        convert(session, store, rules=RULES, exclude="/units", resume=True)
    assert convert(session, store, rules=RULES, resume=True, verify=True).outcomes[0].status == "converted"
    assert convert(session, store, rules=RULES, resume=True).outcomes[0].status == "skipped"


@pytest.mark.parametrize("gone", [["/units"], ["/acquisition", "/intervals"]])
def test_a_copy_of_a_partial_copy_still_says_what_it_lacks(session, capsys, gone):
    first, second = session.with_suffix(".zarr"), session.with_suffix(".zip")
    convert(session, first, exclude=gone)
    assert convert(first, second, verify=True).outcomes[0].excluded == gone
    assert main(["verify", str(second), "--against", str(session)]) == 0
    assert "left out" in capsys.readouterr().out
    assert main(["verify", str(second), "--against", str(first)]) == 0
    assert "left out" not in capsys.readouterr().out


def test_what_was_put_back_is_no_longer_passed_over(session):
    first, second = session.with_suffix(".h5"), session.with_suffix(".zarr")
    convert(session, first, to="hdf5", exclude=["/acquisition", "/intervals"])
    with h5py.File(first, "r+") as file:
        file["acquisition/new"] = 1
    assert convert(first, second).outcomes[0].excluded == ["/intervals"] and verify(second, first) == []
