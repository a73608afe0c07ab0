"""What a conversion did to each file, or in a dry run would do."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Literal

from hdmf_zarr.formats.layout_words import layout_words
from hdmf_zarr.runtime.display import format_size, printable

ExternalStatus = Literal["copied", "present", "left behind", "missing", "elsewhere"]
_WHY = {
    "left behind": "is left behind; copy it to the same place beside the new file",
    "missing": "is missing",
    "elsewhere": "is named by an absolute path or a URL, and stays there",
}
_MAX_LISTED = 10


@dataclass(frozen=True)
class ExternalFile:
    """A video or an image that a file names."""

    #: As it is stored.
    name: str
    #: The array that names it.
    path: str
    #: After ``copied`` and ``present``, the name leads to it from the destination.
    status: ExternalStatus
    #: Its size, where a batch has looked at it.
    nbytes: int = 0

    @property
    def problem(self) -> str | None:
        return f"{self.name}, which {self.path} names, {_WHY[self.status]}" if self.status in _WHY else None


@dataclass(frozen=True)
class PlannedArray:
    """How a large array would be stored."""

    path: str
    shape: list[int]
    dtype: str
    chunks: list[int] | None
    shards: list[int] | None
    codecs: list[str]
    #: The chunks of an array that is ``copied`` are not opened.
    action: Literal["copied", "recoded"]
    #: The size of its values.
    nbytes: int
    #: An estimate.
    stored_bytes: int

    def __str__(self) -> str:
        sizes = f"{format_size(self.nbytes)} of values in about {format_size(self.stored_bytes)}"
        layout = layout_words(self.chunks, self.shards, self.codecs)
        return f"{self.path}  {tuple(self.shape)} {self.dtype}  {self.action}, {sizes}  {layout}"


@dataclass(frozen=True)
class Outcome:
    source: str
    destination: str
    #: ``skipped`` is a file whose conversion was already there, and ``planned`` one that a dry run would convert.
    status: Literal["converted", "skipped", "failed", "planned"]
    #: The size of the values, before compression.
    nbytes: int = 0
    #: For a ``planned`` file, an estimate.
    seconds: float = 0.0
    error: str | None = None
    #: What the source takes in storage, without the files that it links to. ``None`` if that cannot be told.
    bytes_before: int | None = None
    #: The same for the destination. For a ``planned`` file, an estimate.
    bytes_after: int | None = None
    #: This run has compared every value with the source.
    is_verified: bool = False
    #: The paths that rules left out.
    excluded: list[str] = field(default_factory=list, hash=False)
    external_files: list[ExternalFile] = field(default_factory=list, hash=False)
    #: The large arrays of a ``planned`` file.
    arrays: list[PlannedArray] = field(default_factory=list, hash=False)


@dataclass
class Report:
    outcomes: list[Outcome] = field(default_factory=list)

    @property
    def failures(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.status == "failed"]

    @property
    def bytes_before(self) -> int:
        """What the sources take in storage, but for those that failed."""
        return sum(outcome.bytes_before or 0 for outcome in self.outcomes)

    @property
    def bytes_after(self) -> int:
        """What their conversions take, or after a dry run would."""
        return sum(outcome.bytes_after or 0 for outcome in self.outcomes)

    def to_json(self) -> str:
        return json.dumps([asdict(outcome) for outcome in self.outcomes], indent=2)

    def to_table(self) -> str:
        lines = [f"{'outcome':<9}  {'values':>9}  {'before':>9}  {'after':>9}  {'seconds':>8}  file"]
        for outcome in self.outcomes:
            cause = f": {outcome.error}" if outcome.error else ", verified" if outcome.is_verified else ""
            sizes = (outcome.nbytes, outcome.bytes_before, outcome.bytes_after)
            figures = "  ".join(f"{'' if size is None else format_size(size):>9}" for size in sizes)
            lines.append(f"{outcome.status:<9}  {figures}  {outcome.seconds:>8.1f}  {outcome.source}{cause}")
            lines += (f"    {line}" for line in _details(outcome))
        if len(self.outcomes) > 1 or (self.outcomes[:1] and self.outcomes[0].status == "planned"):
            lines.append(self._summary())
        return "\n".join(map(printable, lines))

    def _summary(self) -> str:
        counts = Counter(outcome.status for outcome in self.outcomes)
        rest = f"{counts['skipped']} skipped, {counts['failed']} failed"
        before, after = format_size(self.bytes_before), format_size(self.bytes_after)
        if counts["planned"]:
            seconds = sum(outcome.seconds for outcome in self.outcomes if outcome.status == "planned")
            total = f"total: {before} before, about {after} after, in about {_duration(seconds)}"
            return f"{total}. Nothing was written: {counts['planned']} planned, {rest}"
        size = format_size(sum(outcome.nbytes for outcome in self.outcomes))
        total = f"; in all {before} before, {after} after" if self.bytes_after else ""
        return f"{counts['converted']} converted ({size}{total}), {rest}"


def _details(outcome: Outcome) -> Iterator[str]:
    yield from map(str, outcome.arrays)
    yield from _first([f"without {path}" for path in outcome.excluded])
    copied = [file for file in outcome.external_files if file.status == "copied"]
    yield from _first([f"with {file.name}, {format_size(file.nbytes)}" for file in copied])
    yield from _first([file.problem for file in outcome.external_files if file.problem])


def _first(lines: list[str]) -> list[str]:
    more = len(lines) - _MAX_LISTED
    return [*lines[:_MAX_LISTED], f"and {more} more, which the report in JSON lists"] if more > 0 else lines


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 6000 else f"{seconds / 3600:.1f} hours"
