"""Which builders are in the store, and what they held when they were last read or written."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from hdmf.build import Builder, DatasetBuilder, LinkBuilder


@dataclass
class Entry:
    builder: Builder
    path: str
    attributes: dict[str, Any]
    data: Any


class Ledger:
    def __init__(self) -> None:
        self._entries: dict[int, Entry] = {}
        self._by_path: dict[str, Builder] = {}

    def record(self, builder: Builder, path: str) -> None:
        attributes = {} if isinstance(builder, LinkBuilder) else builder.attributes
        snapshot = {name: _frozen(value) for name, value in attributes.items()}
        data = builder.data if isinstance(builder, DatasetBuilder) else None
        self._entries[id(builder)] = Entry(builder, path, snapshot, data)
        if not isinstance(builder, LinkBuilder):
            self._by_path[path] = builder

    def entry(self, builder: Builder) -> Entry | None:
        return self._entries.get(id(builder))

    def builder_at(self, path: str) -> Builder | None:
        return self._by_path.get(path)

    def accept_data(self) -> None:
        """Take each builder's present data as unchanged. Constructing containers unwraps arrays of one element."""
        for entry in self._entries.values():
            if isinstance(entry.builder, DatasetBuilder):
                entry.data = entry.builder.data


def _frozen(value: Any) -> Any:
    return copy.copy(value) if isinstance(value, list | np.ndarray | set) else value
