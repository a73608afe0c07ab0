import shutil

import pytest

from tests.support.archive import VIDEO, linking_file, raw_file


@pytest.fixture(scope="session")
def _lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    raw = raw_file(folder / "raw/z.nwb", ["../videos/a.avi"])
    linking_file(folder / "a.nwb", raw)
    (folder / "videos").mkdir()
    (folder / "videos/a.avi").write_bytes(VIDEO)
    return folder


@pytest.fixture
def lab(_lab, tmp_path):
    """``a.nwb`` links to the series ``raw`` in ``raw/z.nwb``, which names ``videos/a.avi``."""
    return shutil.copytree(_lab, tmp_path / "lab")


@pytest.fixture
def session(lab):
    return lab / "raw/z.nwb"
