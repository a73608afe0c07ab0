"""``.attrs`` of a lazy array or group."""

import copy
import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

from hdmf_zarr.arrays.zarr_view import zarr_view
from hdmf_zarr.errors import UnsupportedDataError
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.model.attributes import RESERVED, STRUCTURAL, decode_attributes, update_attributes
from hdmf_zarr.model.schema import TYPE_KEYS
from hdmf_zarr.pickles import restore
from hdmf_zarr.workarounds.zarr import Attributes

_MEANINGFUL = {*STRUCTURAL, *TYPE_KEYS, "namespace"}


class NodeAttributes(Attributes):
    """The JSON attributes, as zarr shows them, but without our reserved one and with real NaNs.

    ``tuples`` belongs to the node object. As with zarr, what was set on it as a tuple reads back from it as one.
    """

    def __init__(self, snapshot: Snapshot, path: str, tuples: set[str]) -> None:
        self._snapshot, self._path, self.tuples = snapshot, path, tuples

    def __reduce__(self) -> Any:
        return restore, ("attributes", self._snapshot.part(self._path), self._path, self.tuples)

    def _shown(self) -> dict[str, Any]:
        stored = zarr_view(self._snapshot).attributes(self._path)
        shown = {name: value for name, value in stored.items() if name != RESERVED}
        for name, value in decode_attributes(stored).items() if stored.get(RESERVED, {}).get("attributes") else ():
            if getattr(getattr(value, "dtype", None), "kind", "") == "f" and not all(map(math.isfinite, value.ravel())):
                shown[name] = value.tolist()
            elif name not in shown and name not in STRUCTURAL:
                shown[name] = stored[RESERVED]["attributes"][name]["value"]
        return shown | {name: tuple(shown[name]) for name in self.tuples if isinstance(shown.get(name), list)}

    def asdict(self) -> dict[str, Any]:
        # A copy, because a list that a caller changed in place would slip into the store with the next save.
        return copy.deepcopy(self._shown())

    def __getitem__(self, key: str) -> Any:
        return copy.deepcopy(self._shown()[key])

    def __iter__(self) -> Iterator[str]:
        return iter(self._shown())

    def __len__(self) -> int:
        return len(self._shown())

    def __setitem__(self, key: str, value: Any) -> None:
        self._change({key: value}, set())

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self._change({}, {key})

    def update(self, *others: Any, **more: Any) -> None:
        self._change(dict(*others, **more), set())

    def put(self, d: dict[str, Any]) -> None:
        """Replace all attributes but those that describe the node's type and links."""
        self._change(d, set(self) - STRUCTURAL - set(d))

    def _change(self, changes: Mapping[str, Any], removed: set[str]) -> None:
        """All of it happens, or none."""
        editor, structural = self._snapshot.editor(), STRUCTURAL - {RESERVED}
        if wrong := [name for name in changes if not isinstance(name, str)]:
            raise UnsupportedDataError(f"the attribute name {wrong[0]!r} of {self._path} is not text")
        with editor.lock:
            document = editor.documents[self._path]
            ordinary = {name: copy.deepcopy(value) for name, value in changes.items() if name not in structural}
            attributes = update_attributes(document["attributes"], ordinary, removed, self._path)
            attributes = {name: value for name, value in attributes.items() if name not in removed}
            attributes |= {name: json.loads(json.dumps(changes[name])) for name in structural & changes.keys()}
            is_risky = any(name in document["attributes"] or name in _MEANINGFUL for name in {*changes, *removed})
            editor.note_direct_change(self._path, is_risky=is_risky)
            editor.put(self._path, document | {"attributes": attributes})
        self.tuples -= changes.keys()
        self.tuples |= {name for name, value in changes.items() if isinstance(value, tuple)}

    def __repr__(self) -> str:
        return repr(self._shown())
