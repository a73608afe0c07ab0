"""Threads do not meet inside HDF5."""

import threading
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np

from hdmf_zarr.formats.hdf5 import datasets
from hdmf_zarr.formats.hdf5.file import Hdf5File
from hdmf_zarr.formats.hdf5.snapshot import read_tree
from tests.support.hdf5 import hdf5_file


def test_no_other_handle_opens_a_dataset_while_it_is_being_read(tmp_path, monkeypatch):
    rows = np.array([(1, "a")], [("n", "i4"), ("text", h5py.string_dtype())])
    path = hdf5_file(tmp_path / "in.h5", lambda file: file.update(rows=rows))
    node, opened, overlaps = read_tree(Hdf5File.open(str(path)))["/rows"], threading.Event(), []
    read = datasets.read_region

    def read_beside_another_thread(dataset_id, region):
        pool.submit(lambda: (other["rows"], opened.set()))
        overlaps.append(opened.wait(0.1))
        return read(dataset_id, region)

    monkeypatch.setattr(datasets, "read_region", read_beside_another_thread)
    with h5py.File(path) as other, ThreadPoolExecutor(1) as pool:
        assert node.values().tolist() == rows.tolist()
    assert (overlaps, opened.is_set()) == ([False], True)
