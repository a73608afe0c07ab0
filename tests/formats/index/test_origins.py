import pytest

from hdmf_zarr.errors import HdmfZarrWarning, NotFoundError, SourceError
from hdmf_zarr.formats.index.origins import Origins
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
