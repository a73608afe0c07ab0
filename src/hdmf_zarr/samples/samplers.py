"""Batches of indices for a ``DataLoader``'s ``batch_sampler``, where torch's own samplers do not serve. No I/O."""

import heapq
import itertools
import sys
from collections.abc import Iterator, Sized

import numpy as np

from hdmf_zarr.samples.arguments import whole_number
from hdmf_zarr.samples.nwb_reader import NWBWindowReader

#: The moving set lies at so many places at most, and each has room for so many moments' chunks at least.
_MOST_PLACES, _CHUNKS_IN_PLACE = 64, 8
#: A cache holds what was used last too, and deletes a fifth when it is full.
_SHARE_OF_CACHE = 0.4


class ShardedBatchSampler:
    """Batches of any reader, in which every sample of an epoch comes once, on one rank.

    torch's ``DistributedSampler`` repeats or drops samples to give all ranks as many steps. This one makes some
    batches smaller instead.

    :param reader: The dataset.
    :param batch_size: The most samples in a batch.
    :param shuffle: Give another order in each epoch.
    :param seed: The same on all ranks. The order depends only on this and on the epoch.
    :param rank: This process's number. By default that of ``torch.distributed`` if it is initialized, or else 0.
    :param world_size: How many ranks there are, with the same default.
    """

    def __init__(
        self,
        reader: Sized,
        batch_size: int,
        *,
        shuffle: bool = True,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        if (rank is None) != (world_size is None):
            raise ValueError("pass both rank and world_size, or neither")
        if rank is None:
            rank, world_size = _place_in_process_group()
        self.reader, self.shuffle, self.epoch = reader, shuffle, 0
        self.batch_size, self.seed = whole_number("batch_size", batch_size, 1), whole_number("seed", seed, 0)
        self.rank, self.world_size = whole_number("rank", rank, 0), whole_number("world_size", world_size, 1)
        if self.rank >= self.world_size:
            raise ValueError(f"rank must be less than world_size, and {rank} is not less than {world_size}")

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of the next iteration, and set the reader's epoch, also in a ``Subset`` or the like."""
        self.epoch = whole_number("epoch", epoch, 0)
        _set_epoch_within(self.reader, epoch)

    def __len__(self) -> int:
        return len(self._batches(self._random()))

    def __iter__(self) -> Iterator[list[int]]:
        return (batch.tolist() for batch in self._batches(self._random()))

    def _random(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.epoch])

    def _batches(self, random: np.random.Generator) -> list[np.ndarray]:
        count = len(self.reader)
        order = random.permutation(count) if self.shuffle else np.arange(count)
        return self._own_batches(order[self.rank :: self.world_size])

    def _own_batches(self, order: np.ndarray) -> list[np.ndarray]:
        """Of this rank's samples, which are at most one fewer than any other's."""
        return _halved(self._cut(order), -(-len(self.reader) // (self.world_size * self.batch_size)))

    def _cut(self, order: np.ndarray) -> list[np.ndarray]:
        return [order[first : first + self.batch_size] for first in range(0, len(order), self.batch_size)]


class SessionBatchSampler(ShardedBatchSampler):
    """Each batch comes from one session of an ``NWBWindowReader``, and so has the same units and channels throughout.

    The arguments are those of :class:`ShardedBatchSampler`, and the ranks share the batches as they do there.
    """

    reader: NWBWindowReader

    def _batches(self, random: np.random.Generator) -> list[np.ndarray]:
        sessions = [np.arange(indices.start, indices.stop) for indices in self.reader.session_indices]
        batches = [batch for one in sessions for batch in self._cut(random.permutation(one) if self.shuffle else one)]
        batches = _halved(batches, len(batches) + -len(batches) % self.world_size)
        order = random.permutation(len(batches)) if self.shuffle else range(len(batches))
        return [batches[number] for number in order[self.rank :: self.world_size]]


class ChunkBatchSampler(ShardedBatchSampler):
    """Shuffles the windows of an ``NWBWindowReader`` within a moving set of chunks, for data that no cache holds.

    The set lies at up to 64 places, which are drawn anew in each epoch and move forward through the sessions. So a
    chunk is used up before the cache lets go of it. Each rank has chunks of its own.

    :param max_bytes: The decoded size of this rank's set. By default, the ranks share two fifths of the reader's disk
        cache, or without one, each has two fifths of the memory cache.

    The other arguments are those of :class:`ShardedBatchSampler`.
    """

    reader: NWBWindowReader

    def __init__(
        self,
        reader: NWBWindowReader,
        batch_size: int,
        *,
        max_bytes: int | None = None,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        super().__init__(reader, batch_size, seed=seed, rank=rank, world_size=world_size)
        if max_bytes is None:
            max_bytes = int(_SHARE_OF_CACHE * reader._cache_bytes(self.world_size))
        self.max_bytes = whole_number("max_bytes", max_bytes, 0)

    def _batches(self, random: np.random.Generator) -> list[np.ndarray]:
        walks = self.reader._walks()
        reach = max(1, *(walk.chunk_bytes for walk in walks))
        walks = [walks[number] for number in random.permutation(len(walks))]
        first = random.integers(len(self.reader))
        indices, new_bytes = (
            np.array_split(np.roll(np.concatenate(parts), -first), self.world_size)[self.rank]
            for parts in ([walk.indices for walk in walks], [walk.new_bytes for walk in walks])
        )
        places = min(_MOST_PLACES, max(1, self.max_bytes // (_CHUNKS_IN_PLACE * reach)))
        spread = max(self.max_bytes / places - 2 * reach, reach / 2)
        turns = []
        for part in np.array_split(new_bytes, places):
            positions = np.cumsum(part) + random.uniform(0, spread, len(part))
            # All places end together, however their sessions differ in bytes a window.
            turns.append((np.argsort(np.argsort(positions)) + random.random(len(part))) / max(1, len(part)))
        return self._own_batches(indices[np.argsort(np.concatenate(turns))])


def _set_epoch_within(dataset: object, epoch: int) -> None:
    """torch's ``Subset``, ``ConcatDataset`` and ``StackDataset`` do not pass an epoch on."""
    if hasattr(dataset, "set_epoch"):
        dataset.set_epoch(epoch)
    elif hasattr(dataset, "dataset"):
        _set_epoch_within(dataset.dataset, epoch)
    else:
        parts = getattr(dataset, "datasets", ())
        for part in parts.values() if isinstance(parts, dict) else parts:
            _set_epoch_within(part, epoch)


def _halved(batches: list[np.ndarray], count: int) -> list[np.ndarray]:
    """The largest are cut in two until there are so many, or only single samples are left."""
    pieces = [1] * len(batches)
    largest = [(-float(len(batch)), -number) for number, batch in enumerate(batches) if len(batch) > 1]
    heapq.heapify(largest)
    for _ in range(count - len(batches)):
        if largest:
            number = -heapq.heappop(largest)[1]
            pieces[number] += 1
            if pieces[number] < len(batches[number]):
                heapq.heappush(largest, (-len(batches[number]) / pieces[number], -number))
    cut = (np.array_split(batch, n) if n > 1 else [batch] for batch, n in zip(batches, pieces, strict=True))
    return list(itertools.chain.from_iterable(cut))


def _place_in_process_group() -> tuple[int, int]:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1
