"""The scout foresees all that HDF5 reads, in every kind of structure, and no damage leads it to harm."""

import h5py
import numpy as np
import pytest

from hdmf_zarr.formats.hdf5.scout.errands import Scout
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.model.grid import whole
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.block_cache import BlockCache
from tests.formats.hdf5.far import FarFile, far_snapshot
from tests.support.shared_data import data_files

KINDS = {
    "old": {},
    "new": {"libver": "latest"},
    "ordered": {"track_order": True},
    "user block": {"userblock_size": 1024},
    "new, user block": {"libver": "latest", "userblock_size": 512},
}
WORDS = np.array([f"word {n} " * (n % 9) for n in range(3000)], h5py.string_dtype())


def write(path, members=300, **options):
    """Bulk data lies between the structures, so that none comes along with another by luck."""
    with h5py.File(path, "w", **options) as file:
        many, file["kind"] = file.create_group("deep/er/many"), np.dtype("i2")
        for number in range(members):
            member = many.create_dataset(f"{number} {'long ' * 40}", data=np.zeros(number % 7 * 200))
            member.attrs["note"] = f"{number} " * 50
        many["soft"], file["again"] = h5py.SoftLink("/deep"), many
        table = file.create_group("table")
        for number in range(members // 5):
            table.attrs[f"attribute {number}"] = ["text " * number, "more"]
        table["contiguous"], table["scalar"], table["number"] = WORDS, "long " * 3000, 2.5
        table.create_dataset("chunked", data=WORDS, chunks=(40,))
        table.create_dataset("packed", data=WORDS, chunks=(700,), compression="gzip", maxshape=(None,))
        table.create_dataset("typed", (3,), file["kind"])
        table["chunked"].attrs["target"] = table["packed"].ref
        file.create_dataset("lzf", data=np.arange(40_000).reshape(200, 200), chunks=(20, 20), compression="lzf")
    return path


@pytest.fixture(scope="module", params=KINDS)
def path(request, tmp_path_factory):
    return write(tmp_path_factory.mktemp("scout") / "a.h5", **KINDS[request.param])


def seen(snapshot, node):
    values = None if snapshot.is_group(node) else snapshot.array(node).read(whole(snapshot.shape(node))).tolist()
    return repr(snapshot.attributes(node)), repr(snapshot.links(node)), values


def test_the_whole_structure_comes_in_a_few_waves(path):
    snapshot, cache = far_snapshot(path)
    attributes = {node: repr(snapshot.attributes(node)) for node in snapshot.paths}
    assert cache.unforeseen == []
    assert cache.waves < 40 < len(attributes) / 7
    with open_snapshot(path, Access()) as local:
        assert attributes == {node: repr(local.attributes(node)) for node in local.paths}


@pytest.mark.filterwarnings("ignore:.*only names a datatype")
def test_so_do_the_indexes_for_a_copy(path):
    snapshot, cache = far_snapshot(path)
    assert "/lzf" in snapshot.tree
    assert cache.unforeseen == []


def test_one_table_is_read_without_the_rest(path):
    snapshot, cache = far_snapshot(path)
    with open_snapshot(path, Access()) as local:
        for node in "/table", *snapshot.members("/table"), "/lzf":
            assert seen(snapshot, node) == seen(local, node)
    assert cache.unforeseen == []
    assert not any(node.startswith("/again/") for node in snapshot.file.directory._found)


@pytest.mark.parametrize("real", data_files("real/*.nwb"))
def test_it_foresees_what_other_writers_make(real):
    snapshot, cache = far_snapshot(real)
    assert snapshot.browse()
    assert cache.unforeseen == []


@pytest.mark.parametrize("kind", ["old", "new"])
def test_damage_never_makes_it_raise_or_go_round(tmp_path, kind):
    content, random = write(tmp_path / "a.h5", 12, **KINDS[kind]).read_bytes(), np.random.default_rng(0)
    marks = [
        at for mark in (b"TREE", b"SNOD", b"OHDR", b"FRHP", b"BTHD", b"EAHD", b"FAHD") for at in find(content, mark)
    ]
    with h5py.File(tmp_path / "a.h5") as file:
        address = h5py.h5o.get_info(file["lzf"].id).addr
    for _ in range(60):
        damaged = bytearray(content)
        for at in random.choice([*marks, address], 6) + random.integers(4, 130, 6):
            patch = int(random.choice(marks)).to_bytes(8, "little") if random.random() < 0.5 else random.bytes(1)
            damaged[at : at + len(patch)] = patch
        scout = Scout(BlockCache(file := FarFile(bytes(damaged))))
        scout.structure(with_first_reads=True, with_indexes=True)
        scout.chunks(address, [(0, 0), (9, 9)])
        assert sum(size for _, size in file.reads) <= 2 * file.size


def find(content, mark):
    at = -1
    while (at := content.find(mark, at + 1)) >= 0:
        yield at
