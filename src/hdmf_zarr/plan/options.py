"""Choices that hold for a whole job."""

from dataclasses import dataclass, field

#: The lowest, default and highest level of each compression.
LEVELS = {"zstd": (1, 3, 9), "lz4": (1, 5, 9), "gzip": (1, 4, 9)}
#: These choose each array's chunks and codecs by trial.
TUNED = ("small", "smallest")
COMPRESSIONS = ("keep", *LEVELS, "none", *TUNED)
MAX_BLOCK_BYTES = 1 << 30


@dataclass(frozen=True)
class LayoutOptions:
    """How arrays are laid out. The defaults keep what the source has, and compress what it has not."""

    compression: str = "keep"
    level: int | None = None
    #: Cut every array into new chunks of about this many bytes.
    chunk_bytes: int | None = None
    #: Pack chunks into shards of about this many bytes before compression, or into none if 0.
    shard_bytes: int | None = None
    #: In chunk keys. The destination decides it, so it is no part of the text by which a job is known again.
    separator: str = field(default=".", repr=False)

    def __post_init__(self) -> None:
        if self.compression not in COMPRESSIONS:
            raise ValueError(f"unknown compression {self.compression!r}; use one of {', '.join(COMPRESSIONS)}")
        if self.level is not None:
            if self.compression not in LEVELS:
                raise ValueError(f"a level needs one of these compressions: {', '.join(LEVELS)}")
            lowest, _, highest = LEVELS[self.compression]
            if not lowest <= self.level <= highest:
                raise ValueError(f"the level for {self.compression} must be {lowest} to {highest}, not {self.level}")
        if self.chunk_bytes is not None and not 0 < self.chunk_bytes <= MAX_BLOCK_BYTES:
            raise ValueError(f"the chunk size must be between 1 byte and 1 GiB, not {self.chunk_bytes}")
        if self.shard_bytes is not None and self.shard_bytes < 0:
            raise ValueError(f"the shard size cannot be negative: {self.shard_bytes}")
