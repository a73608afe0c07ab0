"""Carrying a source's chunks over without opening them, to a store or to HDF5."""

import numpy as np

from hdmf_zarr.codecs.equivalents import Transcoder, transcoder
from hdmf_zarr.errors import HdmfZarrError, SourceError
from hdmf_zarr.formats.zarr3.array_metadata import ArrayMetadata
from hdmf_zarr.model import grid
from hdmf_zarr.model.nodes import ArraySource, Buffer


def chunk_copier(source: ArraySource, metadata: ArrayMetadata) -> Transcoder | None:
    """What turns a source's chunks into this array's, if anything can."""
    encoded = source.encoded()
    if encoded is None or encoded.chunks != metadata.chunks or metadata.dtype.hasobject:
        return None
    return transcoder(encoded.codecs, metadata.codecs, metadata.stored, grid.nbytes(metadata.chunks, metadata.stored))


def copy_chunks(
    source: ArraySource, path: str, shape: grid.Shape, coords: np.ndarray, copier: Transcoder | None
) -> list[Buffer | None]:
    """The chunk at each row of ``coords``, or ``None`` for one that has to be made from its values."""
    if copier is None or (encoded := source.encoded()) is None:
        return [None] * len(coords)
    fetched = encoded.fetch(coords)
    try:
        return [None if data is None else copier(data) for data in fetched]
    except HdmfZarrError:
        raise
    except (ValueError, RuntimeError) as error:
        for position in coords.tolist():  # reading it names the chunk
            source.read(grid.block_region(position, encoded.chunks, shape))
        raise SourceError(f"a chunk of {path} in {source.location} is damaged: {error}") from error
