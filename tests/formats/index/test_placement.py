import h5py
import numpy as np
import pytest

from hdmf_zarr.formats.index.placement import Placement, placement_of
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.places.access import Access
from tests.support.hdf5 import hdf5_file

CASES = {
    "scalar": ({"data": 1.5}, Placement.INLINE),
    "empty": ({"shape": (0, 3), "dtype": "i4"}, Placement.INLINE),
    "tiny": ({"data": np.ones(256, "u1")}, Placement.INLINE),
    "contiguous": ({"data": np.ones(257, "u1")}, Placement.RANGES),
    "chunks up to the limit": ({"data": np.ones(10), "chunks": (1,)}, Placement.RANGES),
    "chunks over the limit": ({"data": np.ones(11), "chunks": (1,)}, Placement.HDF5),
    "small in lzf": ({"data": np.ones(8192), "compression": "lzf"}, Placement.INLINE),
    "large in lzf": ({"data": np.ones(8193), "compression": "lzf"}, Placement.HDF5),
    "text": ({"shape": (20_000,), "dtype": h5py.string_dtype()}, Placement.INLINE),
    "references": ({"shape": (11,), "dtype": h5py.ref_dtype, "chunks": (1,)}, Placement.INLINE),
    "ragged": ({"shape": (2,), "dtype": h5py.vlen_dtype("i2")}, Placement.HDF5),
}


def placed(folder, options, **attributes):
    path = hdf5_file(folder / "a.h5", lambda file: file.create_dataset("x", **options).attrs.update(attributes))
    with open_snapshot(path, Access()) as snapshot:
        return placement_of(snapshot.tree["/x"], 10)


@pytest.mark.parametrize(("options", "expected"), CASES.values(), ids=CASES)
def test_a_dataset_is_placed_by_its_size_type_and_storage(tmp_path, options, expected):
    assert placed(tmp_path, options) is expected


@pytest.mark.parametrize(("kind", "expected"), [("ElementIdentifiers", "INLINE"), ("VectorData", "RANGES")])
def test_the_ids_of_rows_are_held_in_the_index(tmp_path, kind, expected):
    assert placed(tmp_path, {"data": np.arange(1000)}, neurodata_type=kind).name == expected
