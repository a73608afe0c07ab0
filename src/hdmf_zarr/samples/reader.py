"""What all readers share: indexing, batches and iteration that read ahead."""

import operator
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, Self, SupportsIndex

from hdmf_zarr.places.locations import split_location
from hdmf_zarr.runtime.threads import Pending
from hdmf_zarr.samples.arguments import whole_number
from hdmf_zarr.samples.output import Output

#: The fields of a sample, and its metadata.
Sample = tuple[Any, dict[str, Any]]


class Reader(ABC):
    """A map-style dataset, as ``torch.utils.data.DataLoader`` takes it."""

    def __init__(self, output: Output, include_index_in_metadata: bool, read_ahead: int) -> None:
        self.include_index_in_metadata = include_index_in_metadata
        self._output = output
        self._read_ahead = whole_number("read_ahead", read_ahead, 0)

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _start(self, index: int) -> Pending[Sample]:
        """Begin to read a sample, as a dict of arrays and its metadata."""

    @abstractmethod
    def close(self) -> None:
        """Let go of open handles, cached chunks and threads. A later read opens what it needs again."""

    def __getitem__(self, index: SupportsIndex) -> Sample:
        position = self._position(index)
        return self._finish(position, self._start(position))

    def __getitems__(self, indices: Iterable[SupportsIndex]) -> list[Sample]:
        """The samples of one batch, all read at once."""
        positions = [self._position(index) for index in indices]
        return list(self._in_turn(positions, ahead=len(positions)))

    def __iter__(self) -> Iterator[Sample]:
        return self._in_turn(range(len(self)), ahead=self._read_ahead)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _position(self, index: SupportsIndex) -> int:
        position, count = operator.index(index), len(self)
        if not -count <= position < count:
            raise IndexError(f"index {position} is out of range for {count} samples")
        return position % count

    def _in_turn(self, positions: Iterable[int], ahead: int) -> Iterator[Sample]:
        started: deque[tuple[int, Pending[Sample]]] = deque()
        for position in positions:
            try:
                started.append((position, self._start(position)))
            except Exception:
                # The samples before a bad one are still due.
                while started:
                    yield self._finish(*started.popleft())
                raise
            if len(started) > ahead:
                yield self._finish(*started.popleft())
        while started:
            yield self._finish(*started.popleft())

    def _finish(self, position: int, pending: Pending[Sample]) -> Sample:
        fields, metadata = pending()
        if self.include_index_in_metadata:
            metadata["index"] = position
        return self._output.package(fields), metadata


def source_metadata(location: str) -> dict[str, Any]:
    # A URL's own type carries its credentials along, and metadata ends up in logs and checkpoints.
    return {"source_file": str(location), "source_filename": split_location(location)[1]}
