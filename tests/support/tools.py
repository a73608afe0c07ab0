"""Other NWB tools, which only the ``ecosystem`` environment is sure to have."""

import importlib
import os

import pytest


def tool(module):
    """Import a tool. If it is absent the test is skipped, unless ``HDMF_ZARR_REQUIRE_TOOLS`` is set."""
    if os.environ.get("HDMF_ZARR_REQUIRE_TOOLS"):
        return importlib.import_module(module)
    return pytest.importorskip(module)
