import pickle

import pynwb
import pytest

from hdmf_zarr import IncompleteConversionError, NWBZarrIO, NWBZarrV2IO, ZarrV2IO, is_zarr_v2_file, verify
from hdmf_zarr.backend_zarrv2 import UnsafePickleCodecError
from hdmf_zarr.cli import main
from tests.formats.zarr2.conftest import old_nwb, twin  # noqa: F401
from tests.formats.zarr2.stores import edit, objects
from tests.support.files import load, open_nwb, snapshot
from tests.support.oracle import assert_same_contents

# ruff: noqa: F811
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("read", [pynwb.read_nwb, NWBZarrIO.read_nwb, NWBZarrV2IO.read_nwb])
def test_every_way_in_reads_references_without_a_flag(old_nwb, read):
    nwbfile = read(old_nwb)
    assert nwbfile.epochs["timeseries"][1][0].timeseries is nwbfile.acquisition["lfp"]
    assert nwbfile.electrodes["group"][0] in nwbfile.electrode_groups.values()
    nwbfile.read_io.close()


def test_it_equals_its_twin_and_is_valid(old_nwb, twin):
    with NWBZarrV2IO(path=str(old_nwb), mode="r", load_namespaces=True, allow_pickle=True) as io, open_nwb(twin) as h5:
        assert isinstance(io, ZarrV2IO) and not isinstance(io, NWBZarrIO)
        assert_same_contents(io, h5)
        assert io.nwb_version == h5.nwb_version
    assert pynwb.validate(path=old_nwb) == pynwb.validate(path=twin)


@pytest.mark.parametrize("route", ["convert_to_v3", "command"])
def test_upgrading(old_nwb, twin, tmp_path, route):
    new, before = tmp_path / "new.zarr", snapshot(old_nwb)
    if route == "command":
        assert main(["convert", str(old_nwb), str(new)]) == 0
    else:
        NWBZarrV2IO.convert_to_v3(old_nwb, new, {"link_data": True})
    assert not is_zarr_v2_file(new) and snapshot(old_nwb) == before
    old_nwb.rename(tmp_path / "moved")
    assert verify(new, against=twin) == []


def test_an_edit_is_exported(old_nwb, tmp_path):
    with NWBZarrV2IO(old_nwb, "r") as io:
        (nwbfile := io.read()).lab = "edited"
        io.export_to_v3(tmp_path / "new.zarr", nwbfile)
    old_nwb.rename(tmp_path / "moved")
    nwbfile = load(tmp_path / "new.zarr")
    assert (nwbfile.lab, nwbfile.acquisition["words"].data[:].tolist()) == ("edited", ["a", "bb"])


@pytest.mark.parametrize("name", [".zarray", "0"])
def test_what_cannot_be_read_stops_the_upgrade(old_nwb, tmp_path, name):
    (old_nwb / "acquisition/words/data" / name).write_text("damaged")
    with pytest.raises(IncompleteConversionError, match="/acquisition/words/data"):
        NWBZarrV2IO.convert_to_v3(old_nwb, tmp_path / "new.zarr")
    assert not (tmp_path / "new.zarr").exists()


def test_it_stops_a_plain_export_too(old_nwb, tmp_path):
    edit(old_nwb / "acquisition/words/data/.zarray", dtype="?")
    with pytest.raises(IncompleteConversionError), open_nwb(old_nwb) as source, open_nwb(tmp_path / "new", "w") as io:
        io.export(source)
    assert not (tmp_path / "new").exists()


def test_allow_pickle_allows_no_code(old_nwb, tmp_path):
    column = old_nwb / "general/extracellular_ephys/electrodes/group"
    edit(column / ".zarray", compressor=None)
    (column / "0").write_bytes(pickle.dumps(objects(print)))
    with pytest.raises(UnsafePickleCodecError, match=r"electrodes/group .*builtins\.print"):
        NWBZarrV2IO.convert_to_v3(old_nwb, tmp_path / "new.zarr", allow_pickle=True)
