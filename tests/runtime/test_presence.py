import subprocess
import sys

import pytest

from hdmf_zarr.runtime.presence import Presence, is_alive

WAITS = "from hdmf_zarr.runtime.presence import Presence; own = Presence(); print(own.name, flush=True); input()"


def test_a_name_lives_until_it_is_ended():
    presence = Presence()
    assert is_alive(presence.name) is True
    presence.end()
    assert is_alive(presence.name) is False


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere only death is known for sure")
def test_a_name_dies_with_its_process():
    with subprocess.Popen([sys.executable, "-c", WAITS], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        name = process.stdout.readline().decode().strip()
        assert is_alive(name) is True
        process.kill()
    assert is_alive(name) is False


@pytest.mark.parametrize("name", ["12345678-1-0123456789ab", "", "../up"])
def test_nothing_is_known_of_other_machines(name):
    assert is_alive(name) is None
