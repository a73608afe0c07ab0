"""What h5py's datasets say of themselves, for code that was written for them."""

from collections.abc import Iterator
from typing import Any

from hdmf_zarr.chunks.selection import parse_selection
from hdmf_zarr.codecs.chain import SERIALIZERS, configuration, settings, short_name
from hdmf_zarr.compat.codecs import compresses
from hdmf_zarr.model import grid
from hdmf_zarr.model.grid import Region
from hdmf_zarr.model.nodes import Codec


class DescribedAsHdf5:
    scaleoffset = external = None
    is_virtual = is_scale = False

    def _packing(self) -> list[Codec]:
        """The codecs from the serializer on."""
        raise NotImplementedError

    def _method(self) -> tuple[str | None, Any]:
        specs = [spec for spec in self._packing() if compresses(spec) and spec["name"] not in SERIALIZERS]
        if not specs:
            return None, None
        name, options = short_name(specs[0]), settings(specs[0])
        if name == "blosc":
            name, options = options.get("cname", "lz4"), {"level": options.get("clevel", 5)}
        return "gzip" if name == "zlib" else name, options.get("level")

    @property
    def compression(self) -> str | None:
        """The method, such as ``"gzip"`` or ``"zstd"``, whether or not Blosc is around it. ``None`` for none."""
        return self._method()[0]

    @property
    def compression_opts(self) -> Any:
        """The level of that method, where it has one."""
        return self._method()[1]

    @property
    def shuffle(self) -> bool:
        """Whether bytes or bits are shuffled before they are compressed."""
        return any(
            short_name(spec) == "shuffle"
            or (short_name(spec) == "blosc" and configuration(spec).get("shuffle") not in (0, "noshuffle"))
            for spec in self._packing()
        )

    @property
    def fletcher32(self) -> bool:
        """Whether it has that checksum. Every array that is written here has a CRC-32C in its place."""
        return any(short_name(spec) == "fletcher32" for spec in self._packing())

    def iter_chunks(self: Any, sel: Any = None) -> Iterator[Region]:
        """The slices of each chunk, or of its part that lies in ``sel``."""
        region = parse_selection(... if sel is None else sel, self.shape).as_region()
        if region is None:
            raise ValueError(f"{sel!r:.60} is not integers and slices without a step")
        if 0 in grid.region_shape(region):
            return
        chunks, shape = self.chunks, self.shape
        for position in grid.positions(grid.covering(region, chunks)):
            part = grid.overlap(grid.block_region(position, chunks, shape), region)
            yield tuple(slice(axis.start, axis.stop, 1) for axis in part)

    def len(self) -> int:
        return len(self)  # type: ignore[arg-type]
