"""Each workaround does its job, and hdmf still needs it."""

import numpy as np
import pytest
import zarr
from hdmf.build import DatasetBuilder, GroupBuilder
from hdmf.common import VectorData, VectorIndex
from pynwb import NWBHDF5IO

from hdmf_zarr import NWBZarrIO
from hdmf_zarr.workarounds import hdmf as workarounds


def test_a_source_is_kept_as_it_is_spelled(example_store):
    with NWBZarrIO(example_store, "r") as io:
        workarounds.set_source(io, "gs://bucket/store")
        assert io.source == "gs://bucket/store"


def test_what_a_source_has_read_is_known(example_file):
    with NWBHDF5IO(example_file, "r") as io:
        assert (workarounds.cached_root(io), list(workarounds.containers_of(io.manager))) == (None, [])
        nwbfile = io.read()
        assert workarounds.cached_root(io) is io.read_builder()
        assert {id(container) for container, _ in workarounds.containers_of(io.manager)} == set(
            map(id, nwbfile.all_children())
        )
        workarounds.forget_builder(io.manager, nwbfile.subject)
        assert io.manager.get_builder(nwbfile.subject) is None


def test_hdmf_does_not_extend_a_zarr_array():
    column = VectorData(name="column", description="numbers", data=zarr.array(np.arange(3)))
    with pytest.raises(ValueError, match="cannot extend"):
        column.extend([1])


def test_hdmf_does_not_widen_a_lazy_index():
    target = VectorData(name="column", description="numbers", data=[0])
    index = VectorIndex(name="index", data=zarr.array(np.array([1], "u4")), target=target)
    with pytest.raises(ValueError, match="cannot adjust precision"):
        index.add_vector([0] * 300)
    workarounds.allow_growth(index)
    index.add_vector([0] * 70_000)
    assert index.data[-1] == 70_301


def test_a_stand_in_takes_one_call_of_one_object(example_file):
    with NWBHDF5IO(example_file, "r") as io, NWBHDF5IO(example_file, "r") as other:
        workarounds.stand_in_once(io, "is_open", lambda method: f"stood in for {method()}")
        assert (other.is_open(), io.is_open(), io.is_open()) == (True, "stood in for True", True)
        call_off = workarounds.stand_in_once(io, "is_open", lambda method: None)
        call_off()
        assert ("is_open" in vars(io), workarounds.h5py_file(io).filename) == (False, str(example_file))
    assert not workarounds.h5py_file(io)


def test_quickly_made_builders_are_as_hdmfs_own():
    ours, theirs = workarounds.new_group_builder("group", "file"), GroupBuilder("group", source="file")
    workarounds.add_member(ours, workarounds.new_dataset_builder("data", "file", [1], "int8", (1,), ("time",)))
    theirs.set_dataset(DatasetBuilder("data", [1], "int8", maxshape=(1,), dimension_labels=("time",), source="file"))
    workarounds.set_attribute(ours, "unit", "V")
    theirs.set_attribute("unit", "V")
    assert (dict(dict.items(ours)), vars(ours), vars(ours["data"])) == (
        dict(dict.items(theirs)),
        vars(theirs),
        vars(theirs["data"]),
    )
    with pytest.raises(ValueError, match="already exists"):
        workarounds.set_attribute(ours, "data", 1)
