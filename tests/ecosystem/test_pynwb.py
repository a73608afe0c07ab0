"""pynwb's entry points, the notebook display and HERD."""

import json
import sys
from html import escape
from importlib.metadata import entry_points

import numpy as np
import pynwb
import pytest
from hdmf.common import HERD
from pynwb import NWBHDF5IO

from hdmf_zarr import NWBZarrIO
from tests.support.files import load, nwbfile_with, save, series


@pytest.fixture
def invalid_store(example_store):
    with NWBZarrIO(example_store, "r+") as io:
        del io._file["acquisition/speed/data"].attrs["unit"]
    return example_store


def test_read_nwb_finds_the_backend(store):
    nwbfile = pynwb.read_nwb(store)
    with nwbfile.read_io as io:
        assert type(io) is NWBZarrIO
        assert nwbfile.units["quality"][1] == "bruité"


def test_read_nwb_leaves_hdf5_files_to_their_own_backend(twin):
    with pynwb.read_nwb(twin).read_io as io:
        assert type(io) is NWBHDF5IO


def test_a_valid_store_validates(store):
    assert pynwb.validate(path=store) == []


@pytest.mark.parametrize("cached", [True, False])
def test_validation_finds_a_missing_attribute(invalid_store, cached):
    by_path = pynwb.validate(path=str(invalid_store), use_cached_namespaces=cached)
    with NWBZarrIO(invalid_store, "r") as io:
        by_io = pynwb.validate(io=io, use_cached_namespaces=cached)
    assert [error.name for error in by_path] == [error.name for error in by_io] == ["TimeSeries/data/unit"]


def test_the_validation_command(invalid_store, stores, monkeypatch, capsys):
    (command,) = entry_points(group="console_scripts", name="pynwb-validate")

    def run(path):
        monkeypatch.setattr(sys, "argv", ["pynwb-validate", str(path)])
        with pytest.raises(SystemExit) as stopped:
            command.load()()
        return stopped.value.code, "".join(capsys.readouterr())

    (valid, praise), (invalid, complaint) = run(stores["written"]), run(invalid_store)
    assert (valid, invalid) == (0, 1)
    assert "no errors found" in praise
    assert "TimeSeries/data/unit" in complaint


def test_the_notebook_display_renders_everything(store):
    with NWBZarrIO(store, "r") as io:
        nwbfile = io.read()
        page = nwbfile._repr_html_()
    assert "unable to render" not in page
    assert all(text in page for text in ("(1000, 4)", "int16", "bruité"))
    assert "closed" not in page
    assert "closed" in nwbfile._repr_html_()


def test_text_in_arrays_and_tables_stays_text_in_a_notebook(tmp_path):
    markup = "<img src=x onerror=alert(1)>"
    nwbfile = nwbfile_with(series(data=[markup, "b"]))
    nwbfile.keywords = [markup]
    nwbfile.add_trial_column("note", "a note")
    nwbfile.add_trial(0.0, 1.0, note=markup)
    page = load(save(nwbfile, tmp_path / "store"))._repr_html_()
    assert markup not in page
    assert page.count(escape(markup)) >= 3


def species_herd(nwbfile):
    herd = HERD()
    herd.add_ref(
        container=nwbfile.subject,
        attribute=None,
        key="Mus musculus",
        entity_id="NCBITaxon:10090",
        entity_uri="https://example.org/10090",
    )
    return herd


def test_herd_beside_the_store(fresh_session, tmp_path):
    with NWBZarrIO(tmp_path / "store", "w", herd_path=tmp_path / "herd.zip") as io:
        io.write(fresh_session, herd=species_herd(fresh_session))
    with NWBZarrIO(tmp_path / "store", "r", herd_path=str(tmp_path / "herd.zip")) as io:
        nwbfile = io.read()
        frame = io.herd.to_dataframe()
    assert frame["entity_id"].tolist() == ["NCBITaxon:10090"]
    assert frame["object_id"].tolist() == [nwbfile.subject.object_id]


def test_herd_inside_the_store_reads_as_from_hdf5(fresh_session, tmp_path):
    fresh_session.external_resources = species_herd(fresh_session)
    with NWBHDF5IO(save(fresh_session, tmp_path / "file.nwb"), "r") as source:
        expected = source.read().external_resources.to_dataframe()
        with NWBZarrIO(tmp_path / "store", "w") as io:
            io.export(source, source.read())
    found = load(tmp_path / "store").external_resources.to_dataframe()
    assert len(found) == 1
    assert json.loads(found.to_json()) == json.loads(expected.to_json())
    assert pynwb.validate(path=tmp_path / "store") == []


def test_herd_inside_a_store_that_is_written_directly(fresh_session, tmp_path):
    fresh_session.external_resources = species_herd(fresh_session)
    found = load(save(fresh_session, tmp_path / "store")).external_resources.to_dataframe()
    assert found[["key", "entity_id"]].to_numpy().tolist() == [["Mus musculus", "NCBITaxon:10090"]]


def test_narrow_timestamps_are_widened_when_a_read_file_is_built_again(tmp_path):
    save(nwbfile_with(series(timestamps=[0.0, 0.5, 1.0])), tmp_path / "store")
    with NWBZarrIO(tmp_path / "store", "r+") as io:
        group = io._file["acquisition/series"]
        attributes = dict(group["timestamps"].attrs) | {"_DTYPE": "float32"}
        group.create_array("timestamps", data=np.array([0, 0.5, 1], "f4"), attributes=attributes, overwrite=True)
    narrow = load(tmp_path / "store").acquisition["series"].timestamps
    assert narrow.dtype == "f4"
    copy = load(save(nwbfile_with(series(timestamps=narrow)), tmp_path / "copy", link_data=False))
    np.testing.assert_array_equal(copy.acquisition["series"].timestamps[:], np.array([0, 0.5, 1]), strict=True)
