"""What other readers make of the LINDI files that we write."""

import json
import pickle
import subprocess
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pytest
import zarr

from hdmf_zarr import ZarrIO, index_hdf5
from hdmf_zarr.errors import HdmfZarrWarning, UnsupportedDataError
from tests.indexing import layouts
from tests.indexing.layouts import VALUES, as_h5py_reads
from tests.support.files import rich_nwbfile, save, snapshot
from tests.support.hdf5 import hdf5_file
from tests.support.peer import peer_python

pytestmark = pytest.mark.filterwarnings("ignore:.*fsspec does not")


def indexed(source, **options):
    index_hdf5(source, f"{source}.lindi.json", **options)
    return f"{source}.lindi.json"


def through_fsspec(index, name):
    fsspec = pytest.importorskip("fsspec")
    files = fsspec.filesystem("reference", fo=index, skip_instance_cache=True)
    keys = [key for key in files.references if key.startswith(f"{name}/")]
    buffer = zarr.core.buffer.cpu.Buffer.from_bytes
    store = zarr.storage.MemoryStore({key[len(name) + 1 :]: buffer(files.cat_file(key)) for key in keys})
    return zarr.open_array(store, mode="r", zarr_format=2)[...]


def test_lindi_itself_reads_what_h5py_does(tmp_path):
    python = peer_python("HDMF_ZARR_LINDI_PYTHON")
    # LINDI decodes a whole compound for each of its rows.
    fills = [layouts.numbers, layouts.only_hdf5_reads, partial(layouts.other_types, rows=layouts.ROWS[:45])]
    sources = [hdf5_file(tmp_path / f"{number}.h5", fill) for number, fill in enumerate(fills)]
    sources.append(save(rich_nwbfile(), tmp_path / "rich.nwb"))
    # LINDI's h5py has no plugins, so it reads this through numcodecs, and the same values from a plain twin.
    indexes = [
        *map(indexed, sources),
        indexed(hdf5_file(tmp_path / "packed.h5", partial(layouts.plugins, names=["Blosc"]))),
    ]
    sources.append(hdf5_file(tmp_path / "twin.h5", lambda file: file.update({"Blosc": VALUES})))
    program = Path(__file__).with_name("lindi_program.py")
    subprocess.run([python, "-P", program, tmp_path / "result", *sources, *indexes], check=True, timeout=60)
    found = pickle.loads((tmp_path / "result").read_bytes())
    for expected, actual in zip(found[:5], found[5:], strict=True):
        assert actual.keys() == expected.keys()
        assert [key for key in expected if actual[key] != expected[key]] == []


@pytest.mark.parametrize("options", [{}, {"userblock_size": 512}])
def test_fsspec_reads_the_numbers(tmp_path, options):
    source = hdf5_file(tmp_path / "a.h5", layouts.numbers, **options)
    index, expected = indexed(source), as_h5py_reads(source)
    json.loads(Path(index).read_text(), parse_constant=pytest.fail)
    for name, (dtype, shape, data) in expected.items():
        values = np.frombuffer(data, dtype).reshape(shape or 1)
        np.testing.assert_array_equal(through_fsspec(index, name), values, name)


def test_fsspec_reads_plugins_that_numcodecs_has_and_lindi_gets_a_link_for_zstd(tmp_path):
    index = indexed(hdf5_file(tmp_path / "a.h5", layouts.plugins))
    for name in "Zstd", "Blosc":
        np.testing.assert_array_equal(through_fsspec(index, name), VALUES)
    assert "_EXTERNAL_ARRAY_LINK" in json.loads(Path(index).read_text())["refs"]["Zstd/.zattrs"]


@pytest.mark.parametrize("shape", [(1_000_003,), (701, 1009), (3, 400_001), (2, 3, 200_003)])
def test_contiguous_data_is_cut_into_whole_pieces_even_at_the_end_of_the_file(tmp_path, shape):
    values = np.arange(np.prod(shape), dtype="i4").reshape(shape)
    index = indexed(hdf5_file(tmp_path / "a.h5", lambda file: file.create_dataset("x", data=values)))
    sizes = [entry[2] for entry in json.loads(Path(index).read_text())["refs"].values() if isinstance(entry, list)]
    assert len(sizes) > 1
    assert max(sizes) <= 1 << 20
    np.testing.assert_array_equal(through_fsspec(index, "x"), values)
    with ZarrIO(index, "r") as io:
        np.testing.assert_array_equal(io._file["x"][:], values)


def test_an_array_left_to_hdf5_is_said_and_fails_in_fsspec_instead_of_reading_as_zeros(tmp_path):
    source = hdf5_file(tmp_path / "a.h5", lambda file: file.create_dataset("x", data=VALUES, compression="lzf"))
    with pytest.warns(HdmfZarrWarning, match="such as /x"):
        index = indexed(source)
    link = json.loads(Path(index).read_text())["refs"]["x/.zattrs"]["_EXTERNAL_ARRAY_LINK"]
    assert link == {"link_type": "hdf5_dataset", "url": str(source), "name": "x"}
    with pytest.raises(Exception, match="decompress"):
        through_fsspec(index, "x")


def test_the_location_given_is_the_url_written(example_file, tmp_path):
    index_hdf5(example_file, tmp_path / "a.lindi.json", source_location="https://data.invalid/a.nwb")
    assert json.loads((tmp_path / "a.lindi.json").read_text())["templates"] == {"u1": "https://data.invalid/a.nwb"}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("a", "NaN"),
        ("a", ["x", "Infinity"]),
        ("a", h5py.Empty("f4")),
        ("a", 1j),
        ("_SCALAR", 1),
        ("a", layouts.ROWS[:2]),
    ],
)
def test_an_attribute_that_lindi_would_misread_is_refused(tmp_path, name, value):
    source = hdf5_file(tmp_path / "a.h5", lambda file: file.create_group("g").attrs.create(name, value))
    with pytest.raises(UnsupportedDataError, match=f"/g .* attribute '{name}'"):
        indexed(source)
    assert list(snapshot(tmp_path)) == ["a.h5"]


def test_region_references_are_refused(tmp_path):
    def fill(file):
        file["x"] = VALUES
        file.create_dataset("r", data=[file["x"].regionref[:2]], dtype=h5py.regionref_dtype)

    with pytest.raises(UnsupportedDataError, match=r"/r .* regions"):
        indexed(hdf5_file(tmp_path / "a.h5", fill))


def test_attributes_keep_their_types_for_our_own_reader(tmp_path):
    given = {"a": np.int8(-3), "b": np.array([np.nan, 0.1], "f4"), "resolution": np.float32("nan"), "_DTYPE": "mine"}
    index = indexed(hdf5_file(tmp_path / "a.h5", lambda file: file.attrs.update(given)))
    with ZarrIO(index, "r") as io:
        found = io.read_builder().attributes
    assert {name: repr(found[name]) for name in given} == {name: repr(value) for name, value in given.items()}
