"""The stored index of the first version, and changed copies of it."""

from pathlib import Path

from hdmf_zarr.formats.index.container import Blobs, Container
from hdmf_zarr.places.file import LocalFile

DATA = Path(__file__).with_name("data")
FIRST = DATA / "version_1.index"


def rewritten(folder, change):
    """A copy of the first version's index, with right checksums around a changed header."""
    container, blobs = Container(LocalFile(str(FIRST)), FIRST.read_bytes()), Blobs()
    blobs.add(container.read(0, container.size))
    header = container.header()
    header["sources"][0]["location"] = str(DATA / "version_1.h5")
    change(header, blobs)
    (folder / "a.index").write_bytes(b"".join(blobs.pack(header)))
    return folder / "a.index"
