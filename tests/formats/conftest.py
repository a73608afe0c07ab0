import pytest

from tests.formats.every_format import write_every_format


@pytest.fixture(scope="session")
def in_every_format(tmp_path_factory):
    """The folder of the files in ``every_format.NAMES``, which tests must not change."""
    return write_every_format(tmp_path_factory.mktemp("formats"))
