"""What a conversion did to each file."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Literal

from hdmf_zarr.runtime.display import format_size, printable


@dataclass(frozen=True)
class Outcome:
    source: str
    destination: str
    #: ``skipped`` is a file whose conversion was already there.
    status: Literal["converted", "skipped", "failed"]
    #: The size of the values, before compression.
    nbytes: int = 0
    seconds: float = 0.0
    error: str | None = None


@dataclass
class Report:
    outcomes: list[Outcome] = field(default_factory=list)

    @property
    def failures(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.status == "failed"]

    def to_json(self) -> str:
        return json.dumps([asdict(outcome) for outcome in self.outcomes], indent=2)

    def to_table(self) -> str:
        lines = [f"{'outcome':<9}  {'size':>9}  {'seconds':>8}  file"]
        for outcome in self.outcomes:
            cause = f": {outcome.error}" if outcome.error else ""
            figures = f"{outcome.status:<9}  {format_size(outcome.nbytes):>9}  {outcome.seconds:>8.1f}"
            lines.append(f"{figures}  {printable(outcome.source + cause)}")
        if len(self.outcomes) > 1:
            counts = Counter(outcome.status for outcome in self.outcomes)
            size = format_size(sum(outcome.nbytes for outcome in self.outcomes))
            lines.append(
                f"{counts['converted']} converted ({size}), {counts['skipped']} skipped, {counts['failed']} failed"
            )
        return "\n".join(lines)
