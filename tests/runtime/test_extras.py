"""Each optional package is hidden in turn, and what needs it must give the line that installs it."""

import re
import sys
import tomllib
from importlib import import_module
from pathlib import Path

import h5py
import numpy as np
import pytest
import zarr

from hdmf_zarr import convert
from hdmf_zarr.cli.program import build_parser
from hdmf_zarr.codecs.numbers import has_pcodec
from hdmf_zarr.places.opening import open_place, place_at
from hdmf_zarr.runtime.extras import EXTRAS, is_installed, lack_of
from hdmf_zarr.samples import TensorStoreZarrReader, ZarrReader
from tests.servers.files import small_file

PYPROJECT = Path(__file__).parents[2] / "pyproject.toml"
KEYS = {"key": "key", "secret": "secret", "endpoint_url": "http://127.0.0.1:9"}


def tables():
    return import_module("hdmf_zarr.tables")


def on_a_cluster(folder):
    options = vars(build_parser().parse_args(["convert", "a", "b", "--scheduler", str(folder / "scheduler.json")]))
    options.pop("run")(**options)


def as_tensors(folder):
    zarr.create_group(folder / "a.zarr")["x"] = np.arange(3)
    ZarrReader(folder)


def with_an_unknown_filter(folder):
    with h5py.File(folder / "a.h5", "w") as file:
        data = file.create_dataset("data", (4,), "u1", chunks=(4,), compression=511, allow_unknown_filter=True)
        data.id.write_direct_chunk((0,), b"1234")
    convert(folder / "a.h5", folder / "a.zarr")


USES = {
    "certifi": lambda folder: open_place("http://127.0.0.1:9/a"),
    "dask": on_a_cluster,
    "distributed": on_a_cluster,
    "fsspec": lambda folder: open_place("memory://a"),
    "hdf5plugin": with_an_unknown_filter,
    "icechunk": lambda folder: place_at(("icechunk", "token", "a session", b"")).store,
    "obstore": lambda folder: open_place("s3://bucket/a", KEYS),
    "pcodec": lambda folder: convert(small_file(folder / "a.nwb"), folder / "a.zarr", compression="smallest"),
    "polars": lambda folder: tables().scan_table(folder, "units"),
    "pyarrow": lambda folder: tables(),
    "tensordict": as_tensors,
    "tensorstore": lambda folder: TensorStoreZarrReader(folder, output="numpy"),
    "torch": as_tensors,
    "urllib3": lambda folder: open_place("http://127.0.0.1:9/a"),
    "xarray": lambda folder: tables().open_series(folder, "lfp"),
}


@pytest.fixture
def hide(monkeypatch):
    has_pcodec.cache_clear()
    yield lambda module: monkeypatch.setitem(sys.modules, module, None)
    has_pcodec.cache_clear()


@pytest.mark.parametrize("module", USES)
def test_a_missing_package_gives_the_line_that_installs_it(module, hide, tmp_path, monkeypatch):
    if module == "pyarrow":  # which it looks for as it is imported
        monkeypatch.delitem(sys.modules, "hdmf_zarr.tables", raising=False)
    hide(module)
    with pytest.raises((ImportError, ValueError), match=rf"`pip install [^`]*\b{module}\b"):
        USES[module](tmp_path)


def test_one_line_installs_all_that_an_extra_lacks(hide):
    hide("polars")
    hide("dateutil")
    assert is_installed("pyarrow")
    assert (
        lack_of("polars", "this")
        == "this needs polars, of the extra `tables`: run `pip install polars python-dateutil`"
    )


def test_the_extras_are_those_that_the_package_declares(hide):
    declared = tomllib.loads(PYPROJECT.read_text())["project"]["optional-dependencies"]
    assert EXTRAS.keys() == declared.keys() - {"all", "full", "docs", "test"}
    for extra, modules in EXTRAS.items():
        for module in modules:
            hide(module)
        packages = " ".join(re.match(r"[\w-]+", line)[0] for line in declared[extra])
        assert lack_of(modules[0], "this").endswith(f"`pip install {packages}`")
