"""Real files and other writers' stores, which are too large to keep here.

They are looked for in ``../shared/data``, or in ``HDMF_ZARR_TEST_DATA``: a folder with ``real/*.nwb`` and
``peer/*.tar.gz``. Without it, their tests skip.
"""

import os
from pathlib import Path

import pytest
from pynwb import NWBHDF5IO

DATA = Path(os.environ.get("HDMF_ZARR_TEST_DATA") or Path(__file__).parents[3] / "shared" / "data")


def data_files(pattern, third=None):
    """Parameters for ``pytest.mark.parametrize``: one for each file that matches.

    A slow test takes the ``third`` 0, 1 or 2 of them, unless the run is thorough.
    """
    paths = sorted(DATA.glob(pattern))
    paths = paths if third is None or os.environ.get("HYPOTHESIS_PROFILE") == "thorough" else paths[third::3]
    found = [pytest.param(path, id=path.name) for path in paths]
    return found or [pytest.param(None, marks=pytest.mark.skip(reason=f"there is no {pattern} in {DATA}"))]


def readable(path):
    """An IO that has not read anything yet, on a file that pynwb can read."""
    try:
        with NWBHDF5IO(path, "r") as io:
            io.read()
    except Exception as error:
        pytest.skip(f"pynwb cannot read it: {error!r:.80}")
    return NWBHDF5IO(path, "r")
