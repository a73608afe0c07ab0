"""What a terminal shows: sizes, users' text, and the progress that several threads make."""

import threading
from collections.abc import Callable
from typing import Any

#: Told how much is done and how much there is in all: bytes, or for tables files.
Progress = Callable[[int, int], None]


def format_size(nbytes: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if nbytes < 999.95 or unit == "TB":
            break
        nbytes /= 1000
    return f"{nbytes:.0f} B" if unit == "B" else f"{nbytes:.1f} {unit}"


def printable(text: str) -> str:
    """Text on one line, with control characters spelled out so that a terminal does not act on them."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


class ByteCounter:
    def __init__(self, total: int, progress: Progress | None) -> None:
        self.done, self._total, self._progress, self._lock = 0, total, progress, threading.Lock()

    def add(self, nbytes: int) -> None:
        with self._lock:
            self.done += nbytes
            if self._progress:
                self._progress(min(self.done, self._total), self._total)


class ProgressBar:
    """Shows one file at a time."""

    def __init__(self, unit: str = "B") -> None:
        self._unit = unit
        self._bar: Any = None

    def start(self, name: str, wanted: bool | Progress) -> Progress | None:
        """What to report to, for the ``progress`` argument of a public function."""
        if callable(wanted):
            return wanted
        if not wanted:
            return None
        self.close()

        def show(done: int, total: int) -> None:
            if self._bar is None:
                from tqdm import tqdm

                units: dict[str, Any] = {"unit": self._unit, "unit_scale": self._unit == "B"}
                self._bar = tqdm(desc=printable(name), total=total, initial=done, disable=None, **units)
            self._bar.update(done - self._bar.n)

        return show

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None
