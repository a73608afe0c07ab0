"""Storage settings and sharing, where hdmf's builders do not show them."""

import pytest
from pynwb.base import TimeSeriesReference

from hdmf_zarr import NWBZarrIO, ZarrDataIO
from tests.support.files import load, nwbfile_with, save, series


def with_columns(nwbfile):
    group = nwbfile.create_electrode_group("shank", "a shank", "CA1", nwbfile.create_device("probe"))
    nwbfile.add_trial_column("lent", "references of no declared type")
    nwbfile.add_trial_column("label", "text")
    for _ in range(20):
        nwbfile.add_electrode(group=group, location="CA1")
        nwbfile.add_unit(spike_times=[0.5], electrode_group=group, electrodes=[0])
        nwbfile.add_trial(0.0, 1.0, timeseries=[nwbfile.acquisition["series"]], lent=group, label="a")
    for column in columns(nwbfile):
        column.set_data_io(ZarrDataIO, {"chunks": (8,), "compressors": False})
    return nwbfile


def columns(nwbfile):
    return [
        column for table in (nwbfile.electrodes, nwbfile.units, nwbfile.trials) for column in (table.id, *table.columns)
    ]


@pytest.mark.parametrize("is_exported", [False, True])
def test_every_kind_of_column_has_the_chunks_that_were_asked_for(tmp_path, is_exported):
    if is_exported:
        with (
            NWBZarrIO(save(nwbfile_with(series()), tmp_path / "a"), "r") as source,
            NWBZarrIO(tmp_path / "b", "w") as io,
        ):
            io.export(source, with_columns(source.read()))
    else:
        save(with_columns(nwbfile_with(series())), tmp_path / "b")
    found = load(tmp_path / "b")
    assert {column.name: (column.data.chunks, column.data.compression) for column in columns(found)} == dict.fromkeys(
        (column.name for column in columns(found)), ((8,), None)
    )
    assert found.electrodes["group"][19] is found.units["electrode_group"][19] is found.trials["lent"][19]
    assert found.trials["timeseries"][19] == [TimeSeriesReference(0, 1, found.acquisition["series"])]


@pytest.mark.parametrize("is_exported", [False, True])
def test_containers_that_share_a_dataset_get_one_array(tmp_path, is_exported):
    with NWBZarrIO(save(nwbfile_with(series("a")), tmp_path / "a"), "r" if is_exported else "r+") as source:
        nwbfile = source.read()
        nwbfile.add_acquisition(series("b", nwbfile.acquisition["a"].data))
        nwbfile.add_acquisition(series("c", nwbfile.acquisition["a"].data, unit="mV"))
        if is_exported:
            with NWBZarrIO(tmp_path / "b", "w") as io:
                io.export(source, nwbfile)
        else:
            source.write(nwbfile)
    a, b, c = map(load(tmp_path / ("b" if is_exported else "a")).acquisition.get, "abc")
    assert a.data is b.data
    assert (list(b.data), list(c.data), b.unit, c.unit) == ([1, 2, 3], [1, 2, 3], "V", "mV")


def test_the_borrower_gets_a_copy_if_the_owner_is_not_exported(tmp_path):
    with (
        NWBZarrIO(save(nwbfile_with(series("a")), tmp_path / "a"), "r") as source,
        NWBZarrIO(tmp_path / "b", "w") as io,
    ):
        nwbfile = source.read()
        nwbfile.add_acquisition(series("b", nwbfile.acquisition.pop("a").data))
        nwbfile.add_acquisition(series("a", (7.0, 8.0)))
        io.export(source, nwbfile)
    assert {name: list(x.data) for name, x in load(tmp_path / "b").acquisition.items()} == {"a": [7, 8], "b": [1, 2, 3]}
