"""What every call of h5py's low-level interface needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import h5py

from hdmf_zarr.errors import HdmfZarrError, SourceError

HDF5_ERRORS = (OSError, RuntimeError, KeyError, TypeError, ValueError)


def raw_name(path: str) -> bytes:
    return path.encode(errors="surrogateescape")


def address_of(object_id: Any) -> int:
    """``h5o.get_info`` would read all of a dataset's index of chunks, to say how large that is."""
    low, high = h5py.h5g.get_objinfo(object_id).objno
    return int(low | high << 32)


@contextmanager
def reading(path: str, location: str) -> Iterator[None]:
    """Give HDF5's errors the name of what was being read."""
    try:
        yield
    except HdmfZarrError:
        raise
    except HDF5_ERRORS as error:
        raise SourceError(f"cannot read {path} in {location}: {error}") from error
