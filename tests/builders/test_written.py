import shutil

import pytest
from hdmf.build import DatasetBuilder, GroupBuilder, LinkBuilder

from hdmf_zarr import ZarrIO


@pytest.mark.parametrize("is_closed", [False, True])
def test_a_node_that_was_deleted_from_the_disk_is_not_written(tmp_path, is_closed):
    data = DatasetBuilder("x", [1, 2])
    link = LinkBuilder(data, "link")
    group = GroupBuilder("group", datasets=[data], links=[link])
    root = GroupBuilder("root", groups=[group])

    def on_disk():
        assert all(map(io.get_written, (root, group, link, data)))
        return [io.get_written(builder, check_on_disk=True) for builder in (root, group, link, data)]

    with ZarrIO(tmp_path / "a", "w") as io:
        io.write_builder(root)
        if is_closed:
            io.close()
        assert on_disk() == [True] * 4
        for gone, left in ("a/group/x", 3), ("a/group", 1), ("a", 0):
            shutil.rmtree(tmp_path / gone)
            assert on_disk() == [True] * left + [False] * (4 - left)


def test_one_that_waits_for_the_commit_is(tmp_path):
    with ZarrIO(tmp_path / "a", "w") as io:
        io.write_builder(GroupBuilder("root"))
        io.write_dataset(io._file, data := DatasetBuilder("x", [1, 2]))
        assert io.get_written(data, check_on_disk=True)
    with ZarrIO(tmp_path / "a", "r") as io:
        assert io.get_written(data := io.read_builder()["x"], check_on_disk=True)
        shutil.rmtree(tmp_path / "a/x")
        assert not io.get_written(data, check_on_disk=True)
