"""``small`` and ``smallest``: chunks that suit how a signal is read, and the codecs that do best on a sample."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hdmf_zarr.codecs.chain import codec, serializer_for
from hdmf_zarr.codecs.equivalents import blosc, one_block_blosc, zstd
from hdmf_zarr.codecs.numbers import PCODEC, has_pcodec, suits_pcodec, transpose
from hdmf_zarr.model import grid
from hdmf_zarr.model.elements import ElementCoder
from hdmf_zarr.model.grid import CHUNK_BYTES, MAX_SPAN_BYTES, MIB, Shape
from hdmf_zarr.model.nodes import ArrayNode, Codec
from hdmf_zarr.plan.trials import Sample, sample_of
from hdmf_zarr.runtime.extras import lack_of

#: Reading a few channels decodes this many, and reading one frame decodes this many frames.
_CHANNELS, _FRAMES, _MIN_FRAMES = 64, 88, 8
#: Anything smaller is a row of a table, and is not read alone.
_MIN_FRAME_BYTES = 256
_MIN_SHORTENED_BYTES = MIB // 8
_MIN_TRIED_BYTES = 256
#: What a layout must save to be worth being slower to write, or to read in part.
_WORTHWHILE = 0.007
#: The same for Zstandard's highest level, which is some fifty times as slow.
_WORTH_THE_WAIT = 0.015
_PCODEC_SETTINGS = ({"delta_encoding_order": 1}, {"delta_encoding_order": 2}, {"equal_pages_up_to": 1 << 14})


@dataclass(frozen=True)
class Recipe:
    """A chain of codecs, for chunks of any shape."""

    order: tuple[int, ...]
    method: str = "zstd"
    shuffle: str = "bitshuffle"
    #: As Blosc counts, or as pcodec does.
    level: int = 2
    settings: tuple[tuple[str, int], ...] = ()
    #: In Blosc's own small blocks, Zstandard looks for shorter repeats, such as of single floats.
    has_small_blocks: bool = False

    def codecs(self, chunks: Shape, stored: np.dtype) -> list[Codec]:
        if self.method == "pcodec":
            return [*transpose(self.order), codec(PCODEC, level=self.level, **dict(self.settings))]
        if self.has_small_blocks:
            compressor = blosc(self.method, self.level, self.shuffle, stored.itemsize)
        elif (self.method, self.shuffle) == ("zstd", "noshuffle"):
            compressor = zstd(19 if self.level == 9 else 2 * self.level - 1)
        else:
            compressor = one_block_blosc(self.method, self.level, self.shuffle, chunks, stored)
        return [*transpose(self.order), serializer_for(stored), compressor]


def time_axis(extent: Sequence[int | None]) -> int:
    """The axis that will grow, or else the first, as NWB has it, unless a signal plainly lies the other way."""
    if None in extent:
        return extent.index(None)
    return int(len(extent) == 2 and (extent[1] or 0) > 4 * (extent[0] or 0) > 0 and (extent[1] or 0) >= 4096)


def signal_chunks(extent: Sequence[int | None], stored: np.dtype, size: int | None) -> Shape:
    """Long in time, where a signal is most alike, but not so that a few channels or one frame cost too much."""
    budget, along = max(1, (size or CHUNK_BYTES) // stored.itemsize), time_axis(extent)
    others = [max(1, length or _CHANNELS) for axis, length in enumerate(extent) if axis != along]
    area, length = math.prod(others), extent[along]
    is_movie = len(others) > 1 and area * stored.itemsize >= _MIN_FRAME_BYTES
    # Frames come one at a time, so a row of chunks has to fit in memory.
    frames = min(_FRAMES, max(_MIN_FRAMES, MAX_SPAN_BYTES // (area * stored.itemsize)))
    steps = min(frames, budget) if is_movie else max(1, budget // min(area, _CHANNELS))
    width = budget // min(steps, length or steps)
    if length and length > steps:
        # Chunks of equal length leave the last one nearly full. A multiple of four can be shortened.
        even = -(-length // -(-length // steps))
        steps = min(steps, even + -even % 4) if length > 32 * steps else even
    elif length:
        steps = length
    chunks = list(grid.group_chunks(others, (1,) * len(others), width))
    chunks.insert(along, steps)
    return tuple(chunks)


def tuned(
    node: ArrayNode, along: int, chunks: Shape, stored: np.dtype, *, is_smallest: bool, may_shorten: bool
) -> tuple[Shape, list[Codec]]:
    """The chunks and the whole chain for an array of numbers. ``along`` is the axis of time."""
    if is_smallest and not has_pcodec():
        raise ValueError(lack_of("pcodec", "the compression 'smallest'"))
    size = grid.nbytes(node.shape, stored)
    if node.source is not None and size < _MIN_TRIED_BYTES:
        return chunks, [serializer_for(stored), zstd(3)]
    orders, uses_pcodec = _orders(chunks, along), is_smallest and suits_pcodec(stored)
    sample = sample_of(node, chunks, stored, min(4 * MIB, size // (8 if is_smallest else 48)))
    if sample is None:
        guess = Recipe(orders[0], shuffle="shuffle" if stored.kind in "fc" else "bitshuffle", level=3)
        return chunks, (Recipe(orders[0], "pcodec", level=8) if uses_pcodec else guess).codecs(chunks, stored)
    search = _Search(sample, stored)
    recipe = core = search.among_core_codecs(orders)
    if uses_pcodec:
        recipe = search.best([core, search.among_pcodecs(orders)])
    if is_smallest and search.is_near(core, recipe):
        recipe = search.at_highest_level(recipe, core)
    if may_shorten and sample.shape == chunks and node.shape[along] > chunks[along]:
        chunks = search.shortened(recipe, along)
    return chunks, recipe.codecs(chunks, stored)


def zstd_for_text(node: ArrayNode, chunks: Shape, stored: np.dtype, *, is_smallest: bool) -> Codec:
    """For text and rows only the level is chosen. On numbered names, a higher one can double the size."""
    levels = (1, 3, 7, 15) if is_smallest else (1, 3, 7)
    if node.source is None or 0 in node.shape:
        return zstd(3)
    block = grid.choose_chunks(tuple(map(min, chunks, node.shape)), stored, CHUNK_BYTES)
    middle = [length // step // 2 for length, step in zip(node.shape, block, strict=True)]
    values = node.source.read(grid.block_region(middle, block, node.shape))
    sample = Sample([np.asarray(ElementCoder(node.dtype, stored).encode(values), stored)])
    return min(map(zstd, levels), key=lambda spec: sample.size([serializer_for(stored), spec]))


def _orders(chunks: Shape, along: int) -> list[tuple[int, ...]]:
    """Time last, the order as it is, and then the rarer ones. Those that store the same bytes count once."""
    axes = tuple(range(len(chunks)))
    orders = [(*axes[:last], *axes[last + 1 :], last) for last in (along, axes[-1], *axes[:4])]
    # Colours, or planes, each on their own.
    orders += [(axes[-1], *(axis for axis in order if axis != axes[-1])) for order in orders[:2]]

    def moved(order: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(axis for axis in order if chunks[axis] > 1)

    return list({moved(order): axes if moved(order) == moved(axes) else order for order in orders}.values())


class _Search:
    """One choice at a time, since trying every combination would take longer than most conversions."""

    def __init__(self, sample: Sample, stored: np.dtype) -> None:
        self._sample, self._stored = sample, stored
        self._shuffles = ("bitshuffle", "shuffle", "noshuffle") if stored.itemsize > 1 else ("bitshuffle", "noshuffle")

    def size(self, recipe: Recipe) -> int:
        return self._sample.size(recipe.codecs(self._sample.shape, self._stored))

    def best(self, recipes: Iterable[Recipe]) -> Recipe:
        return min(recipes, key=self.size)

    def is_near(self, recipe: Recipe, leader: Recipe) -> bool:
        """Whether a higher level might put it ahead. Levels matter most where there are long repeats to find."""
        if self._sample.nbytes > 6 * self.size(leader):
            return self.size(recipe) < 3 * self.size(leader)
        return self.size(recipe) < (1.16 if recipe.shuffle == "noshuffle" else 1.03) * self.size(leader)

    def _better(self, recipe: Recipe, slower: Recipe, gain: float = _WORTHWHILE) -> Recipe:
        return slower if self.size(slower) < (1 - gain) * self.size(recipe) else recipe

    def among_core_codecs(self, orders: list[tuple[int, ...]]) -> Recipe:
        firsts = [Recipe(order, shuffle=shuffle) for order in orders[:2] for shuffle in self._shuffles]
        leader = self.best(firsts)
        leader = self.best([leader, *(replace(leader, order=order) for order in orders[2:])])
        leader = self._better(replace(leader, order=tuple(sorted(leader.order))), leader)
        rivals = [replace(leader, shuffle=shuffle) for shuffle in self._shuffles]
        best = self.best(self._at_best_level(rival) for rival in rivals if self.is_near(rival, leader))
        if best.shuffle == "noshuffle" or self._sample.nbytes > 3 * self.size(best):
            others = (replace(best, method=method, level=5, has_small_blocks=True) for method in ("zstd", "zlib"))
            best = self._better(best, self.best(others), _WORTH_THE_WAIT)
        return best

    def _at_best_level(self, recipe: Recipe) -> Recipe:
        """The lowest that is nearly as good as Blosc's level 5."""
        highest = replace(recipe, level=5)
        levels = (replace(recipe, level=level) for level in (2, 1, 3, 4))
        return next((lower for lower in levels if self._better(lower, highest) is lower), highest)

    def at_highest_level(self, recipe: Recipe, core: Recipe) -> Recipe:
        """Without a shuffle it finds repeats that no lower level does, so that is tried too."""
        shuffles = dict.fromkeys((core.shuffle, "noshuffle"))
        highest = self.best(Recipe(core.order, "zstd", shuffle, level=9) for shuffle in shuffles)
        return self._better(recipe, highest, _WORTH_THE_WAIT)

    def among_pcodecs(self, orders: list[tuple[int, ...]]) -> Recipe:
        best = self.best(Recipe(order, "pcodec", level=8) for order in orders)
        for settings in _PCODEC_SETTINGS:
            best = self._better(best, replace(best, settings=tuple((dict(best.settings) | settings).items())))
        return self._better(best, replace(best, level=12))

    def shortened(self, recipe: Recipe, along: int) -> Shape:
        """Chunks that are shorter in time are cheaper to read in part, so they win where they cost next to nothing."""
        shape = self._sample.shape
        for pieces in 2, 4:
            if self._sample.shape[along] % pieces or self._sample.blocks[0].nbytes // pieces < _MIN_SHORTENED_BYTES:
                break
            shorter = self._sample.cut(along, pieces)
            if self.size(recipe) < (1 - _WORTHWHILE) * shorter.size(recipe.codecs(shorter.shape, self._stored)):
                break
            shape = shorter.shape
        return shape
