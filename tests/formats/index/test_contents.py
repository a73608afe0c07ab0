"""What an index of either format is made of: the files that it names, and which arrays it holds, points at or
leaves to HDF5.
"""

import h5py
import numpy as np
import pytest

from hdmf_zarr.errors import HdmfZarrWarning, NotFoundError, SourceError
from hdmf_zarr.formats.index.contents import Origins, Placement, placement_of
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.places.access import Access
from tests.support.hdf5 import hdf5_file


@pytest.fixture
def origins(tmp_path):
    """Makes the origins of ``a.index``: ``data/a.h5``, and ``data/more/b.h5`` which it links to."""
    (tmp_path / "data/more").mkdir(parents=True)
    main, other = (hdf5_file(tmp_path / "data" / name, lambda file: None) for name in ("a.h5", "more/b.h5"))
    with open_snapshot(main, Access()) as source:
        yield lambda alias=None: Origins(source, source.tree, [str(other)] * 2, str(tmp_path / "a.index"), alias)


def test_the_source_is_named_from_the_index_and_the_others_from_the_source(origins, tmp_path):
    assert [entry["location"] for entry in origins().to_json()] == ["data/a.h5", "more/b.h5"]
    assert origins().absolute_names() == [str(tmp_path / "data/a.h5"), str(tmp_path / "data/more/b.h5")]


@pytest.mark.parametrize("folder", ["https://example.org/set", "/archive", "../elsewhere"])
def test_the_others_move_with_an_alias(origins, folder):
    assert origins(f"{folder}/x.h5").relative_names() == [f"{folder}/x.h5", "more/b.h5"]
    assert origins(f"{folder}/x.h5").absolute_names() == [f"{folder}/x.h5", f"{folder}/more/b.h5"]


def test_credentials_in_an_alias_are_left_out(origins):
    with pytest.warns(HdmfZarrWarning, match="credentials"):
        made = origins("https://user:secret@example.org/x.h5")
    assert made.relative_names()[0] == made.absolute_names()[0] == "https://example.org/x.h5"


def test_a_linked_file_has_to_be_there_and_stay_as_it_is(origins, tmp_path):
    made, other = origins(), tmp_path / "data/more/b.h5"
    other.write_bytes(other.read_bytes() + b"more")
    with pytest.raises(SourceError, match=r"b\.h5 changed while"):
        made.to_json()
    other.unlink()
    with pytest.raises(NotFoundError, match=r"b\.h5, which .*a\.h5 needs"):
        origins()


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
