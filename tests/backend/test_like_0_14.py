import json
import os
import subprocess

from tests.backend import program_for_0_14
from tests.support.peer import peer_python


def test_a_program_sees_what_it_sees_with_0_14(tmp_path, monkeypatch):
    command = [peer_python("HDMF_ZARR_PEER_PYTHON"), program_for_0_14.__file__]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    for name in ("theirs", "ours"):
        (tmp_path / name).mkdir()
    expected = subprocess.run(command, cwd=tmp_path / "theirs", env=environment, capture_output=True, check=True).stdout
    monkeypatch.chdir(tmp_path / "ours")
    assert program_for_0_14.observations() == json.loads(expected)
