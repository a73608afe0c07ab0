"""``.attrs`` of a lazy array or group."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from zarr.core.attributes import Attributes

from hdmf_zarr.model.attributes import RESERVED, STRUCTURAL, decode_attributes, update_attributes
from hdmf_zarr.storage.session import Session


def change_attributes(session: Session, path: str, changes: Mapping[str, Any], removed: set[str]) -> None:
    with session.lock:
        session.begin()
        document = session.documents[path]
        session.put(path, document | {"attributes": update_attributes(document["attributes"], changes, removed, path)})


class NodeAttributes(Attributes):
    """The JSON attributes, as zarr shows them, but without our reserved one and with real NaNs."""

    def __init__(self, session: Session, path: str) -> None:
        self._session, self._path = session, path

    def asdict(self) -> dict[str, Any]:
        stored = self._session.documents[self._path]["attributes"]
        shown = {name: value for name, value in stored.items() if name != RESERVED}
        for name, value in decode_attributes(stored).items() if stored.get(RESERVED, {}).get("attributes") else ():
            if getattr(getattr(value, "dtype", None), "kind", "") == "f" and not all(map(math.isfinite, value.ravel())):
                shown[name] = value.tolist()
        return shown

    def __getitem__(self, key: str) -> Any:
        return self.asdict()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.asdict())

    def __len__(self) -> int:
        return len(self.asdict())

    def __setitem__(self, key: str, value: Any) -> None:
        if key in STRUCTURAL - {RESERVED}:
            document = self._session.documents[self._path]
            self._session.put(self._path, document | {"attributes": document["attributes"] | {key: value}})
        else:
            change_attributes(self._session, self._path, {key: value}, set())

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        change_attributes(self._session, self._path, {}, {key})

    def put(self, d: dict[str, Any]) -> None:
        change_attributes(self._session, self._path, {}, set(self))
        self.update(d)

    def __repr__(self) -> str:
        return repr(self.asdict())
