import json

import numpy as np
import pytest
import xarray
import zarr

from hdmf_zarr import NWBZarrIO, ZarrIO
from hdmf_zarr.errors import CompatibilityWarning
from tests.support.files import load, nwbfile_with, save, series


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def test_metadata_is_strict_json_and_the_root_holds_all_of_it(tmp_path):
    with pytest.warns(CompatibilityWarning, match="'offset'"):
        store = save(nwbfile_with(series(resolution=np.nan, offset=np.inf)), tmp_path / "store")
    documents = {
        str(path.parent.relative_to(store)): json.loads(path.read_text(), parse_constant=refuse)
        for path in store.rglob("zarr.json")
    }
    root = documents.pop(".")
    copies = root["consolidated_metadata"]["metadata"]
    assert {
        path: {key: value for key, value in copy.items() if key != "consolidated_metadata"}
        for path, copy in copies.items()
    } == documents
    assert root["attributes"]["_HDMF_ZARR"]["format"] == 2
    found = load(store).acquisition["series"]
    assert (np.isnan(found.resolution), found.offset) == (True, np.inf)


def test_a_bare_nan_from_another_writer_is_read(example_store):
    path = example_store / "acquisition/speed/data/zarr.json"
    path.write_text(path.read_text().replace('"resolution":-1.0', '"resolution": NaN'))
    assert np.isnan(load(example_store).acquisition["speed"].resolution)


def test_a_group_opens_only_if_its_unknown_extension_may_be_ignored(tmp_path):
    document = {"zarr_format": 3, "node_type": "group", "attributes": {"a": 1}}
    (tmp_path / "zarr.json").write_text(json.dumps(document | {"mounts": {"must_understand": False}, "extensions": []}))
    with ZarrIO(tmp_path, "r") as io:
        assert io.read_builder().attributes["a"] == 1
    (tmp_path / "zarr.json").write_text(json.dumps(document | {"mounts": {"name": "mounts"}}))
    with pytest.raises(ValueError, match="unknown extension 'mounts'"):
        ZarrIO(tmp_path, "r")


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
