import h5py
import numpy as np
import pytest
from hdmf.query import HDMFDataset, ReferenceResolver
from hdmf.spec import DtypeSpec, RefSpec

from hdmf_zarr import NWBZarrIO, ZarrIO, convert, zarr_utils
from tests.support.files import load
from tests.support.hdf5 import hdf5_file


@pytest.fixture
def io(example_store):
    with NWBZarrIO(example_store, "r") as io:
        yield io


def test_a_column_of_references(io):
    nwbfile = io.read()
    column, shank = nwbfile.electrodes["group"].data, nwbfile.electrode_groups["shank"]
    assert type(column) is zarr_utils.ContainerZarrReferenceDataset
    assert isinstance(column, HDMFDataset)
    assert isinstance(column, ReferenceResolver)
    assert (column.io, column.dtype, column.shape, len(column)) == (io, "object", (16,), 16)
    assert column[-1] is shank
    assert column[:2] == column[[3, 1]] == column[np.arange(16) < 2] == [shank, shank]
    assert list(column) == np.asarray(column).tolist() == [shank] * 16
    assert column.dataset[0] == "/general/extracellular_ephys/shank"
    assert column.get_object(io._file["general/extracellular_ephys/shank"]) is shank


def test_the_builders_column_gives_the_very_builders_of_the_tree(io):
    ephys = io.read_builder()["general/extracellular_ephys"]
    column = ephys["electrodes/group"].data
    assert type(column) is zarr_utils.BuilderZarrReferenceDataset
    assert column[0] is ephys["shank"]
    assert type(column.invert()) is column.get_inverse_class() is zarr_utils.ContainerZarrReferenceDataset
    assert column.invert().invert()[0] is ephys["shank"]


def test_a_compound_with_references(io):
    nwbfile = io.read()
    rows, lfp, speed = nwbfile.trials["timeseries"].target.data, *nwbfile.acquisition.values()
    assert type(rows) is zarr_utils.ContainerZarrTableDataset
    assert rows.types == rows.dtype == ["int32", "int32", "object"]
    assert type(rows[2]) is np.void
    assert tuple(rows[2]) == (2500, 1250, lfp)
    assert rows[:2].dtype.names == ("idx_start", "count", "timeseries")
    assert rows.resolve(io.manager).tolist() == rows[:].tolist() == [tuple(row) for row in rows]
    assert rows["timeseries"].tolist() == [lfp, speed] * 4
    assert (rows[1, "timeseries"], rows["count"][0], tuple(rows[1, "timeseries", "count"])) == (
        speed,
        1250,
        (speed, 25),
    )
    assert rows.invert()[0]["timeseries"] is io.read_builder()["acquisition/lfp"]
    assert rows.dataset[0]["timeseries"] == "/acquisition/lfp"


def test_each_target_is_looked_up_once(io, monkeypatch):
    rows, followed = io.read().trials["timeseries"].target.data.invert(), []
    follow = io._follow
    monkeypatch.setattr(
        io, "_follow", lambda reference, origin: followed.append(reference.path) or follow(reference, origin)
    )
    assert len([*rows, *rows[:], rows[0]]) == 17
    assert sorted(followed) == ["/acquisition/lfp", "/acquisition/speed"]


def test_references_resolve_after_closing(example_store):
    nwbfile = load(example_store)
    assert nwbfile.units["electrode_group"][0] is nwbfile.electrode_groups["shank"]


def test_appending_and_assigning_containers(example_store):
    with NWBZarrIO(example_store, "r+") as io:
        nwbfile = io.read()
        other = nwbfile.create_electrode_group("other", "a new shank", "CA3", nwbfile.devices["probe"])
        column = nwbfile.units["electrode_group"].data
        column[0] = other
        nwbfile.add_unit(spike_times=[1.0], electrode_group=other)
        assert column[0] is column[-1] is other
    assert [group.name for group in load(example_store).units["electrode_group"][:]] == [
        "other",
        *["shank"] * 4,
        "other",
    ]


def test_a_broken_reference_names_its_column(example_store):
    with NWBZarrIO(example_store, "r+") as io:
        io._file["units/electrode_group"][3] = "/nothing"
    column = load(example_store).units["electrode_group"]
    assert column[2].name == "shank"
    with pytest.raises(ValueError, match=r"/units/electrode_group is broken.*/nothing"):
        column[3]


def test_the_classes_can_be_built_on(io):
    class Names(zarr_utils.BuilderResolverMixin, zarr_utils.AbstractZarrReferenceDataset):
        @classmethod
        def get_inverse_class(cls):
            return zarr_utils.ContainerZarrReferenceDataset

        def get_object(self, zarr_obj):
            return super().get_object(zarr_obj).name

    column = Names(dataset=io._file["units/electrode_group"], io=io)
    assert isinstance(column, zarr_utils.DatasetOfReferences)
    assert isinstance(column, zarr_utils.ZarrDataset)
    assert column[:2] == ["shank", "shank"]


def test_is_reference_dtype():
    reference = RefSpec("TimeSeries", "object")
    assert all(map(zarr_utils.is_reference_dtype, [reference, DtypeSpec("field", "a field", reference), "object"]))
    assert not any(
        map(zarr_utils.is_reference_dtype, [DtypeSpec("field", "a field", "int"), "text", None, np.dtype("i4")])
    )


def test_references_inside_ragged_rows_and_nested_fields(tmp_path):
    def fill(file):
        a, b = file.create_group("a").ref, file.create_group("b").ref
        ragged = file.create_dataset("ragged", (2,), h5py.vlen_dtype(h5py.ref_dtype))
        ragged[0], ragged[1] = np.array([a, b], h5py.ref_dtype), np.array([b], h5py.ref_dtype)
        file["rows"] = np.array(
            [(a, (7, b))], [("own", h5py.ref_dtype), ("inner", [("n", "i4"), ("to", h5py.ref_dtype)])]
        )

    convert(hdf5_file(tmp_path / "in.h5", fill), tmp_path / "store")
    with ZarrIO(tmp_path / "store", "r") as io:
        root = io.read_builder()
        ragged, rows = root["ragged"].data, root["rows"].data
        for found in ragged[:], list(ragged), np.asarray(ragged), [ragged[0], ragged[1]]:
            assert [[target.name for target in row] for row in found] == [["a", "b"], ["b"]]
        for row in rows[0], rows[:][0], next(iter(rows)):
            assert (row["own"].name, row["inner"]["n"], row["inner"]["to"].name) == ("a", 7, "b")
