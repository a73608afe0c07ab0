"""Loading the schemas that a store has cached."""

import json
import warnings
from typing import Any

from hdmf.build import TypeMap
from hdmf.spec import NamespaceCatalog, SpecReader

from hdmf_zarr.arrays.editable import open_array
from hdmf_zarr.errors import InvalidStoreError, UnsafePickleCodecError
from hdmf_zarr.model import paths
from hdmf_zarr.model.documents import is_group
from hdmf_zarr.model.nodes import GroupNode, Tree
from hdmf_zarr.model.schema import cached_namespaces
from hdmf_zarr.read.prefetch import prefetch
from hdmf_zarr.read.tree import attributes_at
from hdmf_zarr.storage.session import Session

NAMESPACE_NAME = "namespace"


class CachedSpecReader(SpecReader):
    """Reads the documents of one version of one namespace, which lie in the group at ``path``."""

    def __init__(self, session: Session, path: str) -> None:
        super().__init__(source=f"{session.location}:{path}")
        self._session, self._path = session, path

    def read_spec(self, spec_path: str) -> Any:
        path = paths.normalize(f"{self._path}/{spec_path}")
        try:
            if path not in self._session.documents:
                raise ValueError("it is missing")
            array = open_array(self._session, path)
            return json.loads(array.read(tuple(slice(0, 1) for _ in array.metadata.shape)).item())
        except UnsafePickleCodecError:
            raise
        except (ValueError, TypeError, RecursionError) as error:
            raise InvalidStoreError(f"cannot read the schema {path} in {self._session.location}: {error}") from error

    def read_namespace(self, ns_path: str) -> Any:
        return self.read_spec(ns_path)["namespaces"]


def namespaces_in(session: Session) -> dict[str, str]:
    """The path of the newest cached version of each namespace."""
    groups: Tree = {path: GroupNode() for path, document in session.documents.items() if is_group(document)}
    return cached_namespaces(groups | {paths.ROOT: GroupNode(attributes_at(session, paths.ROOT))})


def load_namespaces(catalog: NamespaceCatalog | TypeMap, session: Session, names: list[str] | None) -> dict[str, Any]:
    cached = namespaces_in(session)
    if not cached:
        warnings.warn(f"No cached namespaces found in {session.location}", stacklevel=3)
        return {}
    if missing := [name for name in names or () if name not in cached]:
        raise ValueError(f"{session.location} has not cached the namespace {missing[0]!r}")
    folders = {name: cached[name] for name in (cached if names is None else names)}
    # The small arrays that reading will need come in the same round trip.
    prefetch(session, session.documents)
    readers = {name: CachedSpecReader(session, folder) for name, folder in folders.items()}
    return dict(catalog.load_namespaces(NAMESPACE_NAME, reader=readers))
