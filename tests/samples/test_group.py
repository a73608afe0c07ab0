"""One sample, in either version of Zarr: its attributes, and its arrays of numbers."""

import json
import shutil
import tempfile
from pathlib import Path

import h5py
import numcodecs
import numpy as np
import pytest
import zarr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from zarr.codecs import BloscCodec, BytesCodec, Crc32cCodec, GzipCodec, TransposeCodec

import hdmf_zarr
from hdmf_zarr.errors import DamagedChunkError, HdmfZarrWarning
from hdmf_zarr.formats.zarr3.journal import COMMIT, PENDING
from hdmf_zarr.places.folder import Folder
from tests.samples.groups import window, write_group

VALUES = np.arange(1, 139, dtype="f4").reshape(46, 3)
LAYOUTS = {
    "v3 zstd": {},
    "v3 raw": {"compressors": None},
    "v3 blosc": {"compressors": BloscCodec()},
    "v3 gzip with a checksum": {"compressors": [GzipCodec(), Crc32cCodec()]},
    "v3 shards": {"shards": (20, 3), "chunks": (5, 1)},
    "v3 transposed": {"filters": [TransposeCodec(order=(1, 0))]},
    "v3 big-endian": {"serializer": BytesCodec(endian="big")},
    "v3 with v2 keys": {"chunk_key_encoding": {"name": "v2", "separator": "."}},
    "v2 default": {"zarr_format": 2},
    "v2 raw": {"zarr_format": 2, "compressors": None},
    "v2 blosc": {"zarr_format": 2, "compressors": numcodecs.Blosc()},
    "v2 Fortran": {"zarr_format": 2, "order": "F"},
    "v2 nested keys": {"zarr_format": 2, "chunk_key_encoding": {"name": "v2", "separator": "/"}},
    "v2 filters": {
        "zarr_format": 2,
        "filters": [numcodecs.Delta("f4"), numcodecs.Shuffle(4)],
        "compressors": numcodecs.Zlib(),
    },
    "v2 lz4": {"zarr_format": 2, "compressors": numcodecs.LZ4()},
}
every_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


@every_layout
def test_layouts(read, tmp_path, layout):
    write_group(tmp_path / "a.zarr", {"x": VALUES}, **layout)
    assert_array_equal(read(tmp_path)[0][0]["x"], VALUES, strict=True)
    reader = read(tmp_path, coordinated_subsampling=window(13, ["x"]))
    for _ in range(5):
        found = reader[0][0]["x"]
        assert_array_equal(found, VALUES[int(found[0, 0]) // 3 :][:13], strict=True)
        assert found.flags.c_contiguous and found.flags.writeable


@every_layout
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_chunk_names_its_sample(read, tmp_path, layout, kept):
    write_group(tmp_path / "a.zarr", {"x": VALUES}, **layout)
    chunk = min(path for path in (tmp_path / "a.zarr/x").rglob("[0-9]*") if path.is_file())
    chunk.write_bytes(chunk.read_bytes()[: int(kept * chunk.stat().st_size)])
    with pytest.raises(DamagedChunkError, match=r"of /x in .*a.zarr is damaged"):
        read(tmp_path)[0]


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_types_scalars_and_empty_arrays(read, tmp_path, zarr_format):
    arrays = {code: np.arange(3).astype(code) for code in ("?", "i1", "u2", ">i4", "u8", "f2", ">f8")}
    arrays |= {"scalar": np.array(2.5), "zero": np.array(0), "empty": np.ones((0, 3)), "big": np.array([2**62 + 1])}
    write_group(tmp_path / "a.zarr", arrays, zarr_format=zarr_format)
    for dtype in None, "float32", np.float64:
        fields = read(tmp_path, dtype=dtype)[0][0]
        assert fields.keys() == arrays.keys()
        for name, values in arrays.items():
            assert isinstance(fields[name], np.ndarray)
            assert_array_equal(fields[name], values.astype(dtype or values.dtype.name), strict=True)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_complex_numbers_are_not_cut_in_half(read, tmp_path, zarr_format):
    write_group(tmp_path / "a.zarr", {"z": [1 + 2j]}, zarr_format=zarr_format)
    assert read(tmp_path, dtype=None)[0][0]["z"].tolist() == [1 + 2j]
    with pytest.raises(ValueError, match=r"'z' in .*a.zarr is complex.*dtype=None"):
        read(tmp_path)[0]


@pytest.mark.parametrize(("zarr_format", "fill"), [(2, None), (2, np.nan), (2, -np.inf), (3, np.nan), (3, 7)])
def test_chunks_that_were_never_written_hold_the_fill_value(read, tmp_path, zarr_format, fill):
    group = write_group(tmp_path / "a.zarr", {}, zarr_format=zarr_format)
    group.create_array("x", shape=(6,), chunks=(2,), dtype="f8", fill_value=fill)[2:4] = 1
    assert_array_equal(read(tmp_path)[0][0]["x"], [fill or 0] * 2 + [1, 1] + [fill or 0] * 2)


@pytest.mark.parametrize("data_type", ["bfloat16", {"name": "bfloat16"}])
def test_an_unknown_type_is_an_error_and_raw_bytes_are_no_field(read, tmp_path, data_type):
    write_group(tmp_path / "a.zarr", {"x": VALUES, "y": VALUES})
    document = tmp_path / "a.zarr/x/zarr.json"
    document.write_text(json.dumps(json.loads(document.read_text()) | {"data_type": data_type}))
    with pytest.raises(ValueError, match=r"cannot read /x in .*a.zarr.*bfloat16"):
        read(tmp_path)[0]
    document.write_text(json.dumps(json.loads(document.read_text()) | {"data_type": "r32"}))
    assert list(read(tmp_path)[0][0]) == ["y"]


@pytest.mark.parametrize("change", [{"filters": [{"id": "pickle"}]}, {"order": "Z"}, {"chunks": [1, 2, 3]}])
def test_unsound_v2_metadata_is_refused(read, tmp_path, change):
    write_group(tmp_path / "a.zarr", {"x": VALUES}, zarr_format=2)
    document = tmp_path / "a.zarr/x/.zarray"
    document.write_text(json.dumps(json.loads(document.read_text()) | change))
    with pytest.raises(ValueError, match=r"cannot read /x in .*a.zarr"):
        read(tmp_path)[0]


@settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_any_window_of_any_grid_equals_the_slice(read, data):
    shape = data.draw(st.lists(st.integers(1, 9), min_size=1, max_size=3))
    chunks = [data.draw(st.integers(2, 10)) for _ in shape]
    layout = data.draw(st.sampled_from([{}, {"zarr_format": 2}, {"shards": [2 * step for step in chunks]}]))
    values, n_points = np.arange(np.prod(shape)).reshape(shape), data.draw(st.integers(1, shape[0]))
    with tempfile.TemporaryDirectory() as folder:
        write_group(Path(folder, "a.zarr"), {"x": values}, chunks=chunks, **layout)
        zarr.create_array(Path(folder, "a.zarr/row"), data=np.arange(shape[0]))
        reader = read(folder, dtype=None, coordinated_subsampling=window(n_points, ["x", "row"]), seed=0)
        fields = reader[0][0]
    assert len(fields["row"]) == n_points
    assert_array_equal(fields["x"], values[fields["row"]], strict=True)


both_formats = pytest.mark.parametrize("zarr_format", [2, 3])


def test_fields_are_found_per_sample(read, tmp_path):
    write_group(tmp_path / "a.zarr", {"x": [1]})
    write_group(tmp_path / "b.zarr", {"y": [2], "deep/er/z": [3]}, zarr_format=2)
    reader = read(tmp_path)
    assert [list(fields) for fields, _ in reader] == [["x"], ["deep/er/z", "y"]]
    assert reader.fields == ["deep/er/z", "x", "y"]


@both_formats
def test_arrays_under_folders_that_are_not_groups(read, tmp_path, zarr_format):
    write_group(tmp_path / "a.zarr", {})
    zarr.create_array(tmp_path / "a.zarr/0/1", data=np.arange(3), zarr_format=zarr_format)
    (tmp_path / "a.zarr/notes").mkdir()
    (tmp_path / "a.zarr/notes/readme.txt").write_text("hello")
    assert {name: values.tolist() for name, values in read(tmp_path)[0][0].items()} == {"0/1": [0, 1, 2]}


@both_formats
def test_attributes(read, tmp_path, zarr_format):
    numbers = {"f": 0.1, "i": 2**40 + 1, "b": True, "grid": [[1, 2.5]], "nan": float("nan")}
    notes = {"name": "é", "tags": ["a"], "ragged": [[1], [1, 2]], "config": {"a": 1}, "digits": "12"}
    shadowed = {"x": 5, "index": "text", "source_filename": "text", "nothing": None}
    write_group(tmp_path / "a.zarr", {"x": [1.0]}, numbers | notes | shadowed, zarr_format)
    fields, metadata = read(tmp_path)[0]
    assert fields.keys() == {*numbers, "x"}
    for name, dtype in {"f": "f4", "i": "i8", "b": "?", "grid": "f4", "nan": "f4"}.items():
        assert_array_equal(fields[name], np.array(numbers[name], dtype), strict=True)
    assert fields["x"].tolist() == [1]
    assert metadata == notes | {"index": 0, "source_filename": "a.zarr", "source_file": str(tmp_path / "a.zarr")}
    assert read(tmp_path, dtype=None)[0][0]["f"].item() == 0.1


@both_formats
@pytest.mark.filterwarnings("ignore:The data type")
def test_text_arrays_are_no_fields(read, tmp_path, zarr_format):
    group = write_group(tmp_path / "a.zarr", {"x": [1.0], "fixed": ["a"]}, zarr_format=zarr_format)
    group.create_array("labels", shape=(2,), dtype=str)
    assert list(read(tmp_path)[0][0]) == read(tmp_path).fields == ["x"]
    with pytest.raises(ValueError, match=r"'labels' in .*a.zarr does not hold numbers"):
        read(tmp_path, fields=["labels"])[0]


def test_an_unknown_type_is_an_error_and_not_left_out(read, tmp_path):
    write_group(tmp_path / "a.zarr", {"x": np.ones(3, "f2")})
    document = tmp_path / "a.zarr/x/zarr.json"
    document.write_text(document.read_text().replace("float16", "bfloat16"))
    with pytest.raises(ValueError, match=r"/x in .*a.zarr.*bfloat16"):
        read(tmp_path)[0]


@pytest.mark.parametrize(
    ("zarr_format", "key"), [(3, "zarr.json"), (3, "x/zarr.json"), (2, ".zgroup"), (2, ".zattrs"), (2, "x/.zarray")]
)
@pytest.mark.parametrize("text", ["", "[1]", '{"zarr_format": 3'])
def test_damaged_metadata_names_its_sample_and_spares_the_others(read, tmp_path, zarr_format, key, text):
    for name in "bad.zarr", "good.zarr":
        write_group(tmp_path / name, {"x": [1.0]}, zarr_format=zarr_format)
    (tmp_path / "bad.zarr" / key).write_text(text)
    reader = read(tmp_path)
    with pytest.raises(ValueError, match=rf"{key} in .*bad.zarr"):
        reader[0]
    assert (reader[1][0]["x"], reader.fields) == (1, ["x"])


@both_formats
@pytest.mark.parametrize("fields", [None, ["x"]])
def test_lost_metadata_is_not_taken_for_an_absent_field(read, tmp_path, zarr_format, fields):
    write_group(tmp_path / "a.zarr", {"x": np.ones((20, 2))}, zarr_format=zarr_format)
    (tmp_path / "a.zarr/x" / {2: ".zarray", 3: "zarr.json"}[zarr_format]).unlink()
    with pytest.raises(ValueError, match=r"/x in .*a.zarr is damaged"):
        read(tmp_path, fields=fields, default_values={"x": 0})[0]


@both_formats
def test_a_sample_that_changes_is_read_as_it_is_now(read, tmp_path, zarr_format):
    group = write_group(tmp_path / "a.zarr", {"x": np.ones(4, "f4")}, {"speed": 1}, zarr_format)
    reader = read(tmp_path)

    def now():
        return {name: values.tolist() for name, values in reader[0][0].items()}

    assert now() == {"x": [1] * 4, "speed": 1}
    group["x"][:] = np.arange(4)
    assert now() == {"x": [0, 1, 2, 3], "speed": 1}
    group.create_array("x", data=np.full(2, 7, "i4"), chunks=(10,), overwrite=True)
    assert now() == {"x": [7, 7], "speed": 1}
    group.attrs["speed"] = 20
    group.create_array("y", data=np.ones(1))
    assert now() == {"x": [7, 7], "y": [1], "speed": 20}
    shutil.rmtree(tmp_path / "a.zarr")
    with pytest.raises(ValueError, match=r"a\.zarr"):
        now()


@pytest.mark.filterwarnings("ignore:Consolidated")
def test_consolidated_metadata_that_is_out_of_date_is_not_believed(read, tmp_path):
    write_group(tmp_path / "a.zarr", {"x": np.ones(4, "f4")})
    zarr.consolidate_metadata(tmp_path / "a.zarr")
    zarr.create_array(tmp_path / "a.zarr/x", data=np.arange(2), overwrite=True)
    assert read(tmp_path)[0][0]["x"].tolist() == [0, 1]


@pytest.fixture
def converted(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.attrs.update({"speed": np.float32(1.5), "case": np.int16(3), "solver": "rans"})
        file.create_dataset("mesh/x", data=np.arange(600.0).reshape(200, 3), chunks=(20, 3), compression="gzip")
        file.create_dataset("sparse", (100,), "i4", chunks=(10,), fillvalue=-1)[:10] = 5
        file["scalar"], file["label"] = 2.5, "text"
    hdmf_zarr.convert(tmp_path / "a.h5", tmp_path / "a.zarr")
    return tmp_path


def test_a_converted_hdf5_file_is_a_sample(read, converted):
    fields, metadata = read(converted, dtype=None)[0]
    with h5py.File(converted / "a.h5") as file:
        expected = {name: file[name][...] for name in ("mesh/x", "scalar", "sparse")}
        expected |= {name: file.attrs[name] for name in ("speed", "case")}
    assert fields.keys() == expected.keys()
    for name, values in expected.items():
        assert_array_equal(fields[name], values, strict=True)
    assert metadata["solver"] == "rans"


def test_a_commit_that_is_not_yet_in_place_is_read_whole(read, converted, tmp_path_factory):
    reader, newer = read(converted), tmp_path_factory.mktemp("newer") / "a.zarr"
    assert reader[0][0]["scalar"] == 2.5
    with h5py.File(converted / "a.h5", "r+") as file:
        file["scalar"][...] = 9
    hdmf_zarr.convert(converted / "a.h5", newer)
    place = Folder(str(converted / "a.zarr"))
    place.write(PENDING + "scalar/c", [(newer / "scalar/c").read_bytes()])
    place.write(COMMIT, [json.dumps({"write": ["scalar/c"], "delete": []}).encode()])
    with pytest.warns(HdmfZarrWarning, match="not yet in place"):
        assert reader[0][0]["scalar"] == 9


def test_a_chunk_that_we_wrote_and_that_is_gone_is_damage(read, converted):
    assert "chunks" in json.loads((converted / "a.zarr/mesh/x/zarr.json").read_text())["attributes"]["_HDMF_ZARR"]
    for chunk in (converted / "a.zarr/mesh/x").glob("c*"):
        chunk.unlink()
    with pytest.raises(DamagedChunkError, match=r"/mesh/x in .*a.zarr is damaged"):
        read(converted, coordinated_subsampling=window(5, ["mesh/x"]))[0]
