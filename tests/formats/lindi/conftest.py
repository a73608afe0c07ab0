import pytest

from tests.support.peer import unpack


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return unpack("lindi_0.4.6", tmp_path_factory.mktemp("lindi"))
