import io
import zipfile

import numpy as np
import pytest

from hdmf_zarr import convert
from hdmf_zarr.conversion import writing
from hdmf_zarr.errors import DamagedChunkError
from hdmf_zarr.places import zip_writing
from hdmf_zarr.places.opening import open_place
from tests.servers.files import noise, small_file


def test_tensorstore_reads_it(tmp_path):
    tensorstore = pytest.importorskip("tensorstore")
    convert(small_file(tmp_path / "a.nwb"), tmp_path / "a.zip", shard_bytes=20_000)
    place = {"driver": "zip", "base": (tmp_path / "a.zip").as_uri(), "path": "data/"}
    assert np.array_equal(tensorstore.open({"driver": "zarr3", "kvstore": place}).result().read().result(), noise())


@pytest.mark.parametrize("zip64_limit", [zipfile.ZIP64_LIMIT, 10])
def test_members_of_every_size_and_name_are_kept(tmp_path, monkeypatch, zip64_limit):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", zip64_limit)
    monkeypatch.setattr(zip_writing, "_PIECE_BYTES", 100)
    monkeypatch.setattr(zip_writing, "_MAX_HELD_BYTES", 300)
    sizes = {"zarr.json": 5, "empty": 0, "é": 100, "held": 250, "read twice": 1050, ".hdmf-zarr-notes/c": 7}
    members = {key: np.random.default_rng(size).bytes(size) for key, size in sizes.items()}
    storage = open_place(tmp_path)
    for key, data in (members | {".hdmf-zarr/ours": b"x"}).items():
        storage.write(key, [data])
    packed = b"".join(zip_writing.zip_parts(storage))
    assert len(packed) <= zip_writing.max_zip_bytes(storage)
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == members


def test_packing_again_after_the_draft_is_gone_spares_the_zip_file(tmp_path):
    convert(small_file(tmp_path / "a.nwb"), location := tmp_path / "a.zip")
    before = location.read_bytes()
    with pytest.raises(DamagedChunkError):
        writing.pack(writing.draft_of(str(location), None), str(location), None, overwrite=True)
    assert location.read_bytes() == before
