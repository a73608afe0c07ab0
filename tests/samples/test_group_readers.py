import gc
import pickle
import shutil
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hdmf_zarr.samples import TensorStoreZarrReader, ZarrReader
from tests.samples.groups import assert_cloud, window, write_group


def test_samples_come_sorted_with_their_metadata(read, clouds):
    with read(clouds) as reader:
        assert len(reader) == 6
        for number, (fields, metadata) in enumerate(reader):
            assert_cloud(fields, number)
            assert list(fields) == ["coords", "mesh/areas", "params", "speed"]
            assert metadata == {
                "source_file": str(clouds / f"s{number}.zarr"),
                "source_filename": f"s{number}.zarr",
                "index": number,
                "solver": f"run {number}",
            }
    assert number == 5


def test_indices(read, clouds):
    reader = read(clouds)
    assert reader[-1][1]["index"] == 5
    assert_cloud(reader[np.int64(-6)][0], 0)
    for index in 6, -7:
        with pytest.raises(IndexError, match=f"{index} is out of range for 6"):
            reader[index]
        with pytest.raises(IndexError):
            reader.__getitems__([0, index])
    with pytest.raises(TypeError):
        reader[1.0]
    assert "index" not in read(clouds, include_index_in_metadata=False)[0][1]


def test_a_batch_keeps_its_order_and_its_repeats(read, clouds):
    batch = read(clouds).__getitems__([4, -1, 4, 0])
    for (fields, metadata), number in zip(batch, [4, 5, 4, 0], strict=True):
        assert_cloud(fields, number)
        assert metadata["index"] == number
    assert read(clouds).__getitems__([]) == []


def test_repr_and_fields(reader_class, read, clouds):
    reader = read(clouds, coordinated_subsampling=window(15))
    assert reader.fields == ["coords", "mesh/areas", "params"]
    assert (
        repr(reader) == f"{reader_class.__name__}(path={clouds}, len=6, fields={reader.fields}, subsampling=15 points)"
    )
    assert read(clouds, fields=("speed", "params")).fields == ["speed", "params"]


def test_attributes_come_whatever_fields_says(read, clouds):
    assert list(read(clouds, fields=["params"])[0][0]) == ["params", "speed"]
    assert list(read(clouds, fields="params")[0][0]) == ["params", "speed"]
    assert list(read(clouds, fields=["speed", "solver"])[0][0]) == ["speed"]
    assert list(read(clouds, fields=[])[0][0]) == ["speed"]


@pytest.mark.parametrize("name", ["pressure", "mesh", "../s1.zarr/coords"])
def test_a_missing_field_names_itself_the_sample_and_what_is_there(read, clouds, name):
    with pytest.raises(KeyError, match=rf"s2.zarr has no field '{name}'.*coords.*mesh/areas.*speed"):
        read(clouds, fields=["coords", name])[2]


def test_changing_a_sample_does_not_change_the_next_read(read, tmp_path):
    write_group(tmp_path / "a.zarr", {"x": np.ones(5, "f4")}, {"list": [1.0, 2.0], "tags": ["a"]})
    reader = read(tmp_path)
    fields, metadata = reader[0]
    fields["x"][:] = fields["list"][:] = 0
    metadata["tags"].clear()
    fields, metadata = reader[0]
    assert (fields["x"].tolist(), fields["list"].tolist(), metadata["tags"]) == ([1] * 5, [1, 2], ["a"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"output": "jax"}, "output"),
        ({"dtype": "U3"}, "dtype"),
        ({"dtype": "nonsense"}, "dtype"),
        ({"fields": [3]}, "fields"),
        ({"cache_bytes_limit": -1}, "cache_bytes_limit"),
        ({"data_copy_concurrency": 0}, "data_copy_concurrency"),
        ({"file_io_concurrency": 1.5}, "file_io_concurrency"),
        ({"seed": "a"}, "seed"),
        ({"default_values": {"a": "text"}}, "'a'"),
        ({"coordinated_subsampling": {"n_points": 3}}, "target_keys"),
        ({"coordinated_subsampling": window(0)}, "n_points"),
        ({"group_pattern": "../*"}, "group_pattern"),
    ],
)
def test_bad_arguments(clouds, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ZarrReader(clouds, **{"output": "numpy"} | arguments)


def test_missing_packages_say_what_to_install(clouds, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorstore", None)
    monkeypatch.setitem(sys.modules, "tensordict", None)
    with pytest.raises(ImportError, match="pip install tensorstore"):
        TensorStoreZarrReader(clouds, output="numpy")
    with pytest.raises(ImportError, match=r"pip install (torch )?tensordict.*output='numpy'"):
        ZarrReader(clouds)
    assert_cloud(ZarrReader(clouds, output="numpy")[3][0], 3)


def test_numpy_output_imports_no_optional_package(clouds):
    script = (
        "import sys; from hdmf_zarr.samples import ZarrReader; ZarrReader(sys.argv[1], output='numpy')[0];"
        "print(sorted({'torch', 'tensordict', 'tensorstore', 'pynwb'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, clouds], text=True).strip() == "[]"


def test_it_pickles_after_reading_and_reads_after_closing(read, clouds, tmp_path, monkeypatch):
    monkeypatch.chdir(clouds.parent)
    reader = read(clouds.name)
    reader[0]
    monkeypatch.chdir(tmp_path)
    assert_cloud(pickle.loads(pickle.dumps(reader))[4][0], 4)
    reader.close()
    reader.close()
    assert_cloud(reader[5][0], 5)


def test_closing_ends_the_threads(tmp_path):
    write_group(tmp_path / "a.zarr", {"x": np.ones((40, 10_000), "f4")})
    before = set(threading.enumerate())
    with ZarrReader(tmp_path, output="numpy") as reader:
        reader[0]
        started = set(threading.enumerate()) - before
    for thread in started:
        thread.join(30)
    assert started and not any(thread.is_alive() for thread in started)


def test_threads_share_a_reader(read, clouds):
    reader = read(clouds, coordinated_subsampling=window(), max_open_samples=2)
    with ThreadPoolExecutor(4) as pool:
        for fields, metadata in pool.map(reader.__getitem__, [*range(6)] * 20):
            assert_cloud(fields, metadata["index"], 15)


def test_construction_looks_at_no_array(read, clouds, keys_read):
    read(clouds)
    names = {key.partition(".zarr/")[2] for key in keys_read}
    assert names == {"zarr.json", ".zgroup"}


def test_open_samples_are_kept_up_to_a_bound(read, clouds, keys_read):
    reader = read(clouds, max_open_samples=2)

    def reopens(index):
        keys_read.clear()
        reader[index]
        return any(key.endswith("zarr.json") for key in keys_read)

    assert [reopens(index) for index in (0, 1, 0, 1, 0, 2, 0, 1)] == [
        True,
        True,
        False,
        False,
        False,
        True,
        False,
        True,
    ]


def test_iteration_reads_ahead(read, clouds, keys_read):
    def opened():
        return {key.partition(".zarr")[0][-1] for key in keys_read}

    reader = read(clouds, read_ahead=2)
    keys_read.clear()
    next(iter(reader))
    assert opened() == {"0", "1", "2"}


def test_iteration_gives_the_samples_before_a_bad_one(read, clouds, tmp_path):
    folder = shutil.copytree(clouds, tmp_path / "copy")
    (folder / "s2.zarr/coords/zarr.json").write_text("{")
    seen = []
    with pytest.raises(ValueError, match=r"coords/zarr.json in .*s2.zarr"):
        for _, metadata in read(folder):
            seen.append(metadata["index"])
    assert seen == [0, 1]


def test_memory_does_not_grow_with_the_samples_read(read, tmp_path):
    write_group(tmp_path / "first", {"x": np.ones((10, 100))}, {"speed": 1.0})
    for number in range(400):
        shutil.copytree(tmp_path / "first", tmp_path / f"{number:03}.zarr")
    reader = read(tmp_path, max_open_samples=10, cache_bytes_limit=100_000)

    def held_after(indices):
        for index in indices:
            reader[index]
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early, late = held_after(range(100)), held_after(range(100, 400))
    finally:
        tracemalloc.stop()
    assert late - early < 50_000
    assert "['x'] in the first samples" in repr(reader)
