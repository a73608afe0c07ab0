import itertools
from pathlib import PurePosixPath

import pytest

from hdmf_zarr.errors import UnsupportedDataError
from hdmf_zarr.model import paths

PATHS = ["/", "/a", "/a/b", "/a/b/c", "/a b", "/ab"]


def test_paths_relate_as_those_of_pathlib():
    for one, other in itertools.product(map(PurePosixPath, PATHS), repeat=2):
        assert paths.is_within(str(one), str(other)) == one.is_relative_to(other)
        assert paths.split(str(one)) == (str(one.parent), one.name)
        assert paths.normalize(f"{one}/.//{other}/") == str(one / other.relative_to("/"))


def test_a_group_comes_directly_before_what_is_in_it():
    assert list(paths.in_order(dict.fromkeys(sorted(PATHS)))) == PATHS


def test_a_path_moves_with_its_nearest_ancestor():
    found = [paths.moved(path, {"/a": "/x/y", "/a/b": "/", "/ab": None}) for path in [*PATHS, "/a/c"]]
    assert found == [None, "/x/y", "/", "/c", None, None, "/x/y/c"]


def test_only_keys_that_stay_inside_are_safe():
    keys = ["a/..b/c.0", "", "/a", "a//b", "a/../b", "./a", "a\\b", "a\0"]
    assert list(filter(paths.is_safe_key, keys)) == ["a/..b/c.0"]


@pytest.mark.parametrize("name", ["", "..", "zarr.json", ".zattrs", ".hdmf-zarr", "a/b", "a\\b", "\udcff"], ids=ascii)
def test_a_name_that_zarr_would_mistake_is_refused(name):
    with pytest.raises(UnsupportedDataError, match="cannot store the name"):
        paths.check_name("/", name)


def test_names_are_limited_in_bytes_and_in_depth():
    paths.check_name("/a" * 99, "é" * 127 + "a")
    with pytest.raises(UnsupportedDataError, match="longer than 255 bytes"):
        paths.check_name("/", "é" * 128)
    with pytest.raises(UnsupportedDataError, match="100 deep"):
        paths.check_name("/a" * 100, "a")
