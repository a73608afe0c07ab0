"""An HDF5 file that counts as remote, without a server."""

from hdmf_zarr.formats.hdf5.file import Hdf5File
from hdmf_zarr.formats.hdf5.snapshot import Hdf5Snapshot
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.block_cache import BlockCache
from hdmf_zarr.places.file import REMOTE_CONCURRENCY, File
from hdmf_zarr.places.folder import Folder


class FarFile(File):
    location, concurrency, gap = "http://127.0.0.1/far.h5", REMOTE_CONCURRENCY, 0

    def __init__(self, content):
        self.content, self.size, self.reads = content, len(content), []

    def read(self, offset, size):
        assert 0 <= offset <= offset + size <= self.size
        self.reads.append((offset, size))
        return self.content[offset : offset + size]


class Watched(BlockCache):
    """It takes in nothing on the chance of its use, and notes each wave, and each read of HDF5's that none foresaw."""

    def __init__(self, file):
        super().__init__(file)
        self.file, self.waves, self.unforeseen = file, 0, []

    def prefetch(self, spans, ahead, limit):
        self.waves += 1
        return super().prefetch(spans, 0, limit)

    def _fill(self, offset, size):
        self.unforeseen.append((offset, size))
        return self.file.read(offset, size)


def far_snapshot(path):
    """The snapshot and its cache. The superblock, which a real file's first request brings, does not count."""
    cache = Watched(FarFile(path.read_bytes()))
    cache.prefetch([(0, 4096)], 0, 4096)
    return Hdf5Snapshot(Hdf5File.of(cache), Folder(str(path.parent)), Access()), cache
