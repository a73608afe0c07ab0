import shutil

import h5py
import pytest
from numpy.testing import assert_allclose
from pynwb import NWBHDF5IO, TimeSeries

import hdmf_zarr
from hdmf_zarr.errors import InvalidStoreError
from hdmf_zarr.places.access import Access
from hdmf_zarr.query.series import NWBStore
from tests.samples.recordings import new_file, save, windows


def test_series_that_cannot_be_cut(tmp_path):
    nwb = new_file()
    nwb.add_acquisition(TimeSeries(name="unsorted", data=[1, 2, 3], unit="V", timestamps=[0.0, 2.0, 1.0]))
    nwb.add_acquisition(TimeSeries(name="words", data=["a", "b"], unit="n/a", rate=1.0))
    for add in nwb.add_acquisition, nwb.add_stimulus:
        add(TimeSeries(name="twice", data=[1, 2], unit="V", rate=1.0))
    store = save(nwb, tmp_path / "a.nwb")
    for name, message in {
        "unsorted": r"/acquisition/unsorted in .*a.zarr: its timestamps go backwards at row 2",
        "words": "not an array of numbers",
        "twice": r"several series.*/acquisition/twice.*/stimulus/presentation/twice",
    }.items():
        with pytest.raises(ValueError, match=message):
            windows(store, name, duration=1)


def changed(source, folder, change):
    with h5py.File(shutil.copy(source, folder / "changed.nwb"), "r+") as file:
        change(file)
    hdmf_zarr.convert(folder / "changed.nwb", folder / "changed.zarr")
    return NWBStore(folder / "changed.zarr", Access())


def test_a_series_has_the_values_times_and_units_that_pynwb_gives(example_file, example_store):
    store = NWBStore(example_store, Access())
    with NWBHDF5IO(example_file, "r") as io:
        for name, expected in io.read().acquisition.items():
            series = store.series(store.series_path(name))
            (factor, offset), clock, times = series.calibration(), series.clock(), expected.get_timestamps()
            assert_allclose(series.values(slice(5, 9)) * factor + offset, expected.get_data_in_units()[5:9], rtol=1e-6)
            assert (clock.first, clock.last, clock.rows) == pytest.approx((times[0], times[-1], len(times)))
    assert store.column(store.table_path("trials"), "start_time").tolist() == [0, 1, 2, 3]


def test_a_link_counts_only_where_no_series_has_the_name(example_file, tmp_path):
    def link(file):
        for name in "speed", "alias":
            file[f"analysis/{name}"] = h5py.SoftLink("/acquisition/speed")

    store = changed(example_file, tmp_path, link)
    assert [store.series_path(name) for name in ("speed", "alias")] == ["/acquisition/speed", "/analysis/alias"]


def test_arrays_whose_lengths_disagree_are_refused(example_file, tmp_path):
    def spoil(file):
        del file["acquisition/speed/timestamps"]
        for path in "acquisition/speed/timestamps", "acquisition/lfp/channel_conversion", "intervals/trials/short":
            file[path] = [1.0, 2.0]

    store = changed(example_file, tmp_path, spoil)
    with pytest.raises(InvalidStoreError, match=r"200 rows, but timestamps of shape \(2,\)"):
        store.series("/acquisition/speed").clock()
    with pytest.raises(InvalidStoreError, match="2 channel conversions"):
        store.series("/acquisition/lfp").calibration()
    with pytest.raises(InvalidStoreError, match="one value a row"):
        store.column("/intervals/trials", "short")
