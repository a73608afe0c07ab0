"""h5py's own global lock, which it takes for each call but does not export. Two things need more than that:

- Before 3.16, ``read_direct_chunk`` and ``write_direct_chunk`` enter HDF5 without it, which is not thread-safe.
- A dataset that is open through two handles of one file shares its type, which points at the first handle. If that
  closes, reading a compound with text crashes. So a dataset is opened, used and closed under the lock.
"""

from h5py._objects import phil as HDF5_LOCK  # noqa: F401
