import numpy as np
import pytest
import zarr

from hdmf_zarr.samples import ZarrReader
from tests.samples.groups import write_group


def names(folder, **arguments):
    return ZarrReader(folder, output="numpy", **arguments).sample_names


def test_only_matching_groups_are_samples(tmp_path):
    for name in "b.zarr", "a.zarr", "other", "train/c.zarr", "train/more/d.zarr", "a.zarr/inner.zarr":
        write_group(tmp_path / name, {})
    zarr.create_array(tmp_path / "array.zarr", data=np.ones(3))
    zarr.create_array(tmp_path / "old_array.zarr", data=np.ones(3), zarr_format=2)
    (tmp_path / "empty.zarr").mkdir()
    (tmp_path / "file.zarr").write_text("")
    assert names(tmp_path) == ["a.zarr", "b.zarr"]
    assert names(tmp_path, group_pattern="*") == ["a.zarr", "b.zarr", "other"]
    assert names(tmp_path, group_pattern="t*/*.zarr") == ["train/c.zarr"]
    assert names(tmp_path, group_pattern="**/*.zarr") == ["a.zarr", "b.zarr", "train/c.zarr", "train/more/d.zarr"]
    assert ZarrReader(tmp_path, output="numpy", group_pattern="*/c.zarr")[0][1]["source_filename"] == "c.zarr"


def test_places_without_samples(read, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        read(tmp_path / "absent")
    (tmp_path / "file").write_text("")
    for place, message in (tmp_path / "file", "is a file"), (tmp_path, r"no Zarr group in .* matches '\*.zarr'"):
        with pytest.raises(ValueError, match=message) as caught:
            read(place)
        assert not isinstance(caught.value, FileNotFoundError)


def test_named_samples(clouds):
    assert names(clouds, sample_names=["s3.zarr", "s0.zarr"]) == ["s3.zarr", "s0.zarr"]
    with pytest.raises(FileNotFoundError, match=r"s9\.zarr"):
        names(clouds, sample_names=["s0.zarr", "s9.zarr"])
    with pytest.raises(ValueError, match="inside"):
        names(clouds, sample_names=["../s0.zarr"])


def test_a_split_made_of_symbolic_links(read, clouds, tmp_path):
    write_group(tmp_path / "real", {"x": [1.0]})
    (tmp_path / "real/shared").symlink_to(clouds / "s0.zarr/params")
    (tmp_path / "split").mkdir()
    (tmp_path / "split/a.zarr").symlink_to(tmp_path / "real")
    fields, metadata = read(tmp_path / "split")[0]
    assert (fields["shared"].tolist(), metadata["source_filename"]) == ([0, 1, 2, 3], "a.zarr")
