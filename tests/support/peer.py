"""Other releases of hdmf-zarr, run as black boxes in environments of their own."""

import os
import pickle
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.files import open_nwb
from tests.support.oracle import contents
from tests.support.shared_data import DATA

ROOT = Path(__file__).parents[2]


def peer_python(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    return os.environ[variable]


def run_peer(python, jobs):
    """Run ``{key: (function of peer_program, *arguments)}`` in one process, and give ``{key: (result, traceback)}``."""
    with tempfile.TemporaryDirectory() as folder:
        given, results = Path(folder, "jobs"), Path(folder, "results")
        given.write_bytes(pickle.dumps([tuple(map(str, job)) for job in jobs.values()]))
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        # The old releases cannot write without unpickling what they have just pickled.
        environment["NUMCODECS_ALLOW_UNSAFE_PICKLE_DECODE"] = "1"
        command = [python, "-m", "tests.support.peer_program", given, results]
        subprocess.run(command, cwd=ROOT, env=environment, check=True, timeout=280)
        return dict(zip(jobs, pickle.loads(results.read_bytes()), strict=True))


def result_of(outcome):
    result, failure = outcome
    assert failure is None, f"the peer failed:\n{failure[-3000:]}"
    return result


def without_ids(found):
    """What ``contents`` gave, less what differs each time that a file is built."""
    return {key: value for key, value in found.items() if not key.endswith("@object_id")}


def read(path):
    """All values in a file or a store. Loading schemas would take most of the time, and they are not needed."""
    with open_nwb(path, load_namespaces=False) as io:
        return contents(io.read_builder())


def unpack(name, folder):
    """The folder of one archive of other writers' stores."""
    archive = DATA / "peer" / f"{name}.tar.gz"
    if not archive.exists():
        pytest.skip("HDMF_ZARR_TEST_DATA is not set")
    # tarfile takes seconds over these thousands of small files.
    subprocess.run(["tar", "-xzf", archive, "-C", folder], check=True)
    return folder / name
