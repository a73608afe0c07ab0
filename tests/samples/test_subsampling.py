import copy
import pickle

import numpy as np
import pytest

from hdmf_zarr.samples import ZarrReader
from tests.samples.groups import CHUNK_ROWS, ROWS, assert_cloud, cloud, window, window_start, write_group


def starts(samples):
    return [window_start(fields) for fields, _ in samples]


def test_targets_share_a_window_that_can_lie_anywhere(read, clouds):
    reader = read(clouds, coordinated_subsampling=window(ROWS - 2))
    samples = [sample for _ in range(20) for sample in reader]
    for fields, metadata in samples:
        assert_cloud(fields, metadata["index"], ROWS - 2)
    assert set(starts(samples)) == {0, 1, 2}


def test_only_the_chunks_under_the_window_are_read(read, tmp_path):
    write_group(tmp_path / "a.zarr", cloud(0), {"speed": 30.5})
    arguments = {"coordinated_subsampling": window(15), "seed": 1}
    start = window_start(read(tmp_path, **arguments)[0][0])
    for number in set(range(ROWS // CHUNK_ROWS)) - {row // CHUNK_ROWS for row in range(start, start + 15)}:
        (tmp_path / f"a.zarr/coords/c/{number}/0").write_bytes(b"damage")
        (tmp_path / f"a.zarr/mesh/areas/c/{number}").write_bytes(b"damage")
    assert_cloud(read(tmp_path, **arguments)[0][0], 0, 15)


def test_seeded_windows_depend_on_seed_epoch_and_sample_alone(read, clouds):
    def reader(seed=7, **arguments):
        return read(clouds, coordinated_subsampling=window(), seed=seed, **arguments)

    one = reader()
    first = starts(one)
    assert len(set(first)) > 3
    assert starts(one[index] for index in range(5, -1, -1)) == first[::-1]
    assert starts(ZarrReader(clouds, output="numpy", coordinated_subsampling=window(), seed=7)) == first
    assert starts(reader(sample_names=["s4.zarr"])) == [first[4]]
    assert starts(reader(seed=8)) != first
    one.set_epoch(1)
    second = starts(one)
    assert sum(a != b for a, b in zip(first, second, strict=True)) >= 5
    copies = [pickle.loads(pickle.dumps(one)), copy.deepcopy(one)]
    one.set_epoch(0)
    assert [starts(one), *map(starts, copies)] == [first, second, second]


def test_unseeded_copies_draw_different_windows(clouds):
    reader = ZarrReader(clouds, output="numpy", coordinated_subsampling=window())
    assert starts(pickle.loads(pickle.dumps(reader))) != starts(reader)


@pytest.mark.parametrize(
    ("targets", "n_points", "message"),
    [
        (["a"], 11, r"\['a'\] in .*s.zarr have 10 rows, fewer than n_points=11"),
        (["a", "longer"], 3, r"s.zarr differ in length: {'a': 10, 'longer': 12}"),
        (["a", "scalar"], 3, r"'scalar' in .*s.zarr is a scalar"),
    ],
)
def test_targets_that_allow_no_window(read, tmp_path, targets, n_points, message):
    write_group(tmp_path / "s.zarr", {"a": np.ones(10), "longer": np.ones(12), "scalar": 1.0})
    with pytest.raises(ValueError, match=message):
        read(tmp_path, coordinated_subsampling=window(n_points, targets))[0]


def test_attributes_can_be_targets_and_defaults_come_whole(read, tmp_path):
    write_group(tmp_path / "s.zarr", {"a": np.arange(50), "unread": np.ones(3)}, {"b": list(range(50))})
    subsampling = window(4, ["a", "b", "absent", "unread"])
    reader = read(tmp_path, fields=["a"], default_values={"absent": np.ones(9)}, coordinated_subsampling=subsampling)
    fields = reader[0][0]
    assert fields["a"].tolist() == fields["b"].tolist()
    assert (len(fields["a"]), len(fields["absent"])) == (4, 9)
