import xarray
import zarr

from hdmf_zarr import NWBZarrIO


def test_one_name_has_one_length_in_a_group_also_after_appends(example_store):
    with NWBZarrIO(example_store, "r+") as io:
        nwbfile = io.read()
        nwbfile.add_unit(spike_times=[1.0], electrode_group=nwbfile.electrode_groups["shank"])
        io.write(nwbfile)
    units = xarray.open_zarr(example_store / "units", consolidated=False)
    assert units["id"].dims == units["spike_times_index"].dims != units["spike_times"].dims
    assert (units["id"].size, units["spike_times"].size) == (6, 81)


def test_a_conversion_takes_labels_from_the_cached_schema(example_store):
    assert zarr.open_array(example_store / "acquisition/lfp/data").metadata.dimension_names == (
        "num_times",
        "num_channels",
    )
