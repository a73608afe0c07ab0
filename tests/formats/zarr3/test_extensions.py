"""Arrays as the Zarr specification and its registry of extensions spell them."""

import base64
import json
import shutil

import h5py
import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

from hdmf_zarr import NWBZarrIO, ZarrIO, convert, index_hdf5, verify
from hdmf_zarr.errors import InvalidStoreError, UnsupportedDataError
from hdmf_zarr.model.elements import zarr_knows_struct
from tests.support.files import load, nwbfile_with, save, series
from tests.support.hdf5 import converted, hdf5_file

pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning", "ignore::FutureWarning")

LITTLE, BIG = ({"name": "bytes", "configuration": {"endian": order}} for order in ("little", "big"))
TRANSPOSE = {"name": "transpose", "configuration": {"order": [0]}}
FIELDS = [["id", "int32"], ["weight", "float32"]]
STRUCTURED = {"name": "structured", "configuration": {"fields": FIELDS}}
STRUCT = {"name": "struct", "configuration": {"fields": [{"name": a, "data_type": b} for a, b in FIELDS]}}
BIG_ROW = np.array((7, 2.5), [("id", ">i4"), ("weight", ">f4")]).tobytes()


def put_array(store, name, data_type, fill_value, chunks=(), codecs=(LITTLE,), **more):
    """An array of four elements, in a store that has no consolidated metadata."""
    root = json.loads((store / "zarr.json").read_text()) if store.exists() else {"attributes": {}}
    root["attributes"].pop("_HDMF_ZARR", None)
    old = store / name / "zarr.json"
    attributes = json.loads(old.read_text())["attributes"] if old.exists() else {}
    shutil.rmtree(store / name, ignore_errors=True)
    (store / name).mkdir(parents=True)
    group = {"zarr_format": 3, "node_type": "group", "attributes": root["attributes"]}
    (store / "zarr.json").write_text(json.dumps(group))
    document = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": [4],
        "data_type": data_type,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [2]}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": fill_value,
        "codecs": list(codecs),
        "attributes": {key: value for key, value in attributes.items() if key[0] != "_"},
    }
    old.write_text(json.dumps(document | more))
    for number, chunk in enumerate(chunks):
        (store / name / (f"c.{number}" if more.get("shape") != [] else "c")).write_bytes(chunk)
    return store


def array(store, name="x"):
    with ZarrIO(store, "r") as io:
        return io.read_builder()[name].data


@pytest.mark.parametrize("codecs", [[BIG], [TRANSPOSE, BIG]])
@pytest.mark.parametrize(
    ("data_type", "fill"), [(STRUCTURED, base64.b64encode(BIG_ROW).decode()), (STRUCT, {"id": 7, "weight": 2.5})]
)
def test_a_big_endian_compound_keeps_its_fill_value_and_its_spelling(tmp_path, data_type, fill, codecs):
    store = put_array(tmp_path / "a", "x", data_type, fill, [BIG_ROW * 2], codecs)
    assert array(store)[:].tolist() == [(7, 2.5)] * 4
    with ZarrIO(store, "r+") as io:
        io._file["x"].append([(1, 0.5)])
    document = json.loads((store / "x/zarr.json").read_text())
    assert (document["data_type"], document["fill_value"]) == (data_type, fill)
    assert (store / "x/c.2").read_bytes()[:4] == b"\0\0\0\1"
    convert(store, tmp_path / "b")
    assert array(store)[:].tolist() == array(tmp_path / "b")[:].tolist() == [(7, 2.5)] * 4 + [(1, 0.5)]


@pytest.mark.parametrize(
    ("data_type", "codec"),
    [
        ("bytes", {"name": "vlen-bytes"}),
        ({"name": "null_terminated_bytes", "configuration": {"length_bytes": 4}}, {"name": "bytes"}),
    ],
)
def test_the_fill_value_of_bytes_may_be_a_list(tmp_path, data_type, codec):
    assert list(array(put_array(tmp_path / "a", "x", data_type, list(b"n/a"), codecs=[codec]))) == ["n/a"] * 4


def test_a_compound_is_spelled_as_the_installed_zarr_reads_it(tmp_path):
    rows = np.array([(1, 0.5), (2, 1.5)], [("id", "<i4"), ("weight", "<f4")])
    converted(tmp_path, lambda file: file.create_dataset("x", data=rows))
    document = json.loads((tmp_path / "plain.zarr/x/zarr.json").read_text())
    assert zarr_knows_struct() == hasattr(zarr.dtype, "Struct")
    expected = (STRUCT, {"id": 0, "weight": 0}) if zarr_knows_struct() else (STRUCTURED, "AAAAAAAAAAA=")
    assert (document["data_type"], document["fill_value"]) == expected
    assert_array_equal(zarr.open_group(tmp_path / "plain.zarr", mode="r")["x"][...], rows)


@pytest.mark.parametrize("dtype", ["M8[s]", "m8[ms]", "M8[10us]", [("at", "M8[D]"), ("n", "i2")]])
def test_numpy_times_are_read_and_converted(tmp_path, dtype):
    times = np.array([0, 1, 86400, -(2**63)]).astype(dtype)
    zarr.open_group(tmp_path / "a", mode="w").create_array("x", data=times, chunks=(2,))
    convert(tmp_path / "a", tmp_path / "b")
    convert(tmp_path / "b", tmp_path / "c.h5")
    with h5py.File(tmp_path / "c.h5") as file:
        for data in array(tmp_path / "a"), array(tmp_path / "b"), zarr.open_array(tmp_path / "b/x"), file["x"]:
            assert (data.dtype, data[:].tobytes()) == (times.dtype, times.tobytes())
    assert verify(tmp_path / "b", tmp_path / "a") == []


def test_times_are_appended_exactly_or_not_at_all(tmp_path):
    data_type = {"name": "numpy.datetime64", "configuration": {"unit": "s", "scale_factor": 1}}
    with ZarrIO(put_array(tmp_path / "a", "x", data_type, "NaT", [b"\0" * 7 + b"\1" + bytes(8)], [BIG]), "r+") as io:
        io._file["x"].append(np.array(["1970-01-02"], "M8[ms]"))
        with pytest.raises(UnsupportedDataError, match="exactly"):
            io._file["x"].append(np.array([1500], "M8[ms]"))
    assert_array_equal(array(tmp_path / "a")[:], np.array([1, 0, "NaT", "NaT", 86400], "M8[s]"))


def test_durations_that_were_stored_as_text_are_read(tmp_path):
    notes = {"_HDMF_ZARR": {"dtype": "<m8[ms]"}}
    root = zarr.open_group(tmp_path / "a", mode="w")
    root.create_array("x", shape=(1,), dtype=str, attributes=notes)[:] = ['"BQAAAAAAAAA="']
    assert_array_equal(array(tmp_path / "a")[:], np.array([5], "m8[ms]"), strict=True)


UNEVEN = {"name": "rectilinear", "configuration": {"kind": "inline", "chunk_shapes": [[1, 3]]}}
UNDECODABLE = {
    "bfloat16": {"data_type": "bfloat16"},
    "rectilinear": {"data_type": "uint8", "chunk_grid": UNEVEN},
    "lab_codec": {"data_type": "uint8", "codecs": [LITTLE, {"name": "lab_codec"}]},
    "lab_keys": {"data_type": "uint8", "chunk_key_encoding": {"name": "lab_keys"}},
}


@pytest.mark.parametrize("cause", UNDECODABLE)
@pytest.mark.parametrize("path", ["acquisition/odd/data", "acquisition/odd/timestamps", "intervals/trials/score"])
def test_an_array_that_cannot_be_decoded_fails_alone(tmp_path, cause, path):
    nwbfile = nwbfile_with(series("good"), series("odd", np.arange(4), timestamps=np.arange(4.0)))
    nwbfile.add_trial_column("score", "a score")
    for number in range(4):
        nwbfile.add_trial(0.0, 1.0, score=number)
    store = put_array(save(nwbfile, tmp_path / "a"), path, fill_value=0, chunks=[b"1234"] * 2, **UNDECODABLE[cause])
    with NWBZarrIO(store, "r+") as io:
        nwbfile = io.read()
        nwbfile.add_acquisition(series("more"))
        io.write(nwbfile)
        assert path in dict(io._file.members(max_depth=None))
        assert "odd" in repr(nwbfile.acquisition["odd"]) and "odd" in nwbfile._repr_html_()
        with pytest.raises(InvalidStoreError, match=f"{path}.*{cause}") as caught:
            io._file[path][:]
    nwbfile = load(store)
    assert list(nwbfile.acquisition["good"].data) == list(nwbfile.acquisition["more"].data) == [1, 2, 3]
    assert list(nwbfile.trials["stop_time"].data) == [1] * 4
    faults = verify(store)
    assert {fault.path for fault in faults} == {f"/{path}"}
    assert "damage" not in f"{caught.value}{faults}"


def test_a_scalar_that_cannot_be_decoded_fails_alone(tmp_path):
    grid = {"name": "regular", "configuration": {"chunk_shape": []}}
    store = put_array(
        tmp_path / "a", "x", fill_value=0, chunks=[b"1"], shape=[], chunk_grid=grid, **UNDECODABLE["lab_codec"]
    )
    data = array(store)
    with pytest.raises(InvalidStoreError, match="lab_codec"):
        data[()]


@pytest.mark.parametrize("name", ["numbers", "text"])
def test_so_does_one_of_a_lindi_index(tmp_path, name):
    def fill(file):
        file.create_dataset("numbers", data=np.arange(5000), chunks=(500,), compression="gzip")
        file["text"], file["good"] = ["a", "b"], np.arange(5000)

    index = tmp_path / "a.lindi.json"
    index_hdf5(hdf5_file(tmp_path / "a.h5", fill), index)
    content = json.loads(index.read_text())
    content["refs"][f"{name}/.zarray"]["compressor"] = {"id": "lab_codec"}
    index.write_text(json.dumps(content))
    assert_array_equal(array(index, "good"), np.arange(5000))
    with pytest.raises(InvalidStoreError, match="lab_codec") as caught:
        array(index, name)[:]
    assert "damage" not in str(caught.value)
