"""Metadata documents as bytes: groups, links, the root and its consolidated copy of all the others."""

import hashlib
import io
import itertools
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hdmf_zarr.formats.zarr3.array_metadata import Document, check_extensions
from hdmf_zarr.model import paths
from hdmf_zarr.model.attributes import DIMENSION_LABELS, LINKS, RESERVED
from hdmf_zarr.model.json_values import dump_json
from hdmf_zarr.model.nodes import Buffer, LinkNode
from hdmf_zarr.model.references import Reference

FORMAT_VERSION = 2
MAX_DOCUMENT_BYTES = 1 << 28
CONSOLIDATED = "consolidated_metadata"
#: The key, in that, of the copies of small objects: in base64, by the array's path and the object's name.
COPIES = "hdmf_zarr_objects"
#: The field that makes a root that of an amendment. No other reader understands it, so all have to refuse it.
AMENDMENT = "hdmf_zarr_amendment"
Copies = dict[str, dict[str, str]]

ROOT_NOTES = ("digest", "nodes", "pending", "format")
_GROUP_KEYS = frozenset({"zarr_format", "node_type", "attributes", CONSOLIDATED, AMENDMENT})
_CONSOLIDATED_START = f',"{CONSOLIDATED}":{{"kind":"inline","must_understand":false,"metadata":{{'
# Other writers indent, so this start shows that we were the last to write a root.
_OUR_ROOT_START = b'{"zarr_format":3,"node_type":"group",'
# From format 2, a digest of all the rest follows. So the first bytes of a root tell one revision from any other.
_SEALED_START = _OUR_ROOT_START + f'"attributes":{{"{RESERVED}":{{"digest":"'.encode()
_REST = len(_SEALED_START) + 18
ROOT_HEAD_BYTES = 128


def group_document(attributes: dict[str, Any]) -> Document:
    return {"zarr_format": 3, "node_type": "group", "attributes": attributes}


def is_group(document: Document) -> bool:
    return bool(document["node_type"] == "group")


def with_notes(document: Document, **notes: Any) -> Document:
    """With these keys set in the reserved attribute."""
    attributes = document["attributes"]
    return document | {"attributes": attributes | {RESERVED: attributes.get(RESERVED, {}) | notes}}


def encode_document(document: Document) -> bytes:
    return dump_json(document).encode()


def decode_document(data: Buffer) -> Document:
    """Parse a node's document. Bare ``NaN`` is accepted, because hdmf-zarr 0.14 writes it."""
    if len(data) > MAX_DOCUMENT_BYTES:
        raise ValueError("it is over the limit of 256 MiB")
    try:
        return checked(json.loads(bytes(data)))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def checked(document: Any) -> Document:
    match document:
        case {"zarr_format": 3, "node_type": "group" | "array"}:
            if is_group(document):
                check_extensions(document, _GROUP_KEYS)
            document["attributes"] = document.get("attributes") or {}
            if isinstance(document["attributes"], dict) and isinstance(document["attributes"].get(RESERVED, {}), dict):
                return dict(document)
    raise ValueError("it is not Zarr v3 metadata")


def encode_root(documents: Mapping[str, Document], *, consolidate: bool, copies: Copies | None = None) -> bytes:
    nodes = sorted(documents.keys() - {paths.ROOT}, key=paths.order)  # zarr-python needs a group's children together
    if not consolidate:
        return _sealed(documents[paths.ROOT], {"nodes": digest_of_nodes(documents)}, ["}"])

    def pieces() -> Iterator[str]:
        yield _CONSOLIDATED_START
        for number, path in enumerate(nodes):
            entry = dump_json(documents[path])
            entry = entry[:-1] + _CONSOLIDATED_START + "}}}" if is_group(documents[path]) else entry
            yield f"{',' if number else ''}{dump_json(path[1:])}:{entry}"
        yield f'}},"{COPIES}":{dump_json(dict(sorted(copies.items())))}}}}}' if copies else "}}}"

    return _sealed(documents[paths.ROOT], {}, pieces())


def digest_of_nodes(documents: Mapping[str, Document]) -> str:
    """Stands in a root that has no consolidated copy, so that such a root too names one revision."""
    nodes = {path: document for path, document in documents.items() if path != paths.ROOT}
    return _digest(hashlib.sha256(json.dumps(nodes, sort_keys=True).encode())).decode()


def _sealed(root: Document, notes: dict[str, Any], end: Iterable[str]) -> bytes:
    kept = {key: value for key, value in root["attributes"].get(RESERVED, {}).items() if key not in ROOT_NOTES}
    reserved = {"digest": 16 * "0", **kept, **notes, "format": FORMAT_VERSION}
    attributes = {RESERVED: reserved} | {name: value for name, value in root["attributes"].items() if name != RESERVED}
    text = dump_json(group_document({}) | root | {"attributes": attributes})
    return _with_digest(piece.encode() for piece in itertools.chain([text[_REST:-1]], end))


def _with_digest(rest: Iterable[bytes]) -> bytes:
    """A root may have many megabytes, which are held once."""
    whole, digest = io.BytesIO(), hashlib.sha256()
    whole.seek(_REST)
    for piece in rest:
        whole.write(piece)
        digest.update(piece)
    whole.seek(0)
    whole.write(_SEALED_START + _digest(digest) + b'",')
    return whole.getvalue()


def _digest(hashed: "hashlib._Hash") -> bytes:
    return hashed.hexdigest()[:16].encode()


def seal_of(root: Buffer) -> str:
    """The digest that a sealed root starts with."""
    return bytes(root[len(_SEALED_START) : _REST - 2]).decode()


def is_sealed(data: Buffer) -> bool:
    """Whether a root is just as this package wrote it, but for white space at its end."""
    whole = bytes(data).rstrip()
    return whole.startswith(_SEALED_START) and whole == _with_digest([whole[_REST:]])


def is_damaged(data: Buffer, root: Document) -> bool:
    """Whether a root has been altered, and not by another Zarr writer, which would have spelled it anew."""
    had_digest = (
        b'"digest":"' in bytes(data[:ROOT_HEAD_BYTES]) or root["attributes"].get(RESERVED, {}).get("format") == 2
    )
    return is_our_root(data) and had_digest and not is_sealed(data)


def with_pending(data: bytes | None, pending: dict[str, Any] | None) -> bytes:
    """A root that says the same as this one, and names a journal or, for ``None``, names none.

    Without a root to go by, it is one that no other Zarr reader takes.
    """
    if data is not None and pending and is_sealed(data) and not data.startswith(b'"pending"', _REST):
        return _with_digest([f'"pending":{dump_json(pending)},'.encode(), data[_REST:].rstrip()])
    root = {"attributes": {}} if data is None else json.loads(data)
    attributes = root["attributes"] = root.get("attributes") or {}
    reserved = {key: value for key, value in attributes.pop(RESERVED, {}).items() if key not in ("pending", "digest")}
    attributes[RESERVED] = ({"pending": pending} if pending else {}) | reserved | {"format": FORMAT_VERSION}
    # It is spelled as another writer's, whose checksums do not count.
    return json.dumps(root).encode()


def is_our_root(data: Buffer) -> bool:
    return bytes(data[: len(_OUR_ROOT_START)]) == _OUR_ROOT_START


def take_consolidated(root: Document) -> dict[str, Document] | None:
    """Remove the consolidated copy from a root document, and give its documents by path."""
    version = root["attributes"].get(RESERVED, {}).get("format", FORMAT_VERSION)
    if type(version) is not int or version > FORMAT_VERSION:
        raise ValueError(f"it has format version {version!r:.20}, and this release reads up to {FORMAT_VERSION}")
    consolidated = root.pop(CONSOLIDATED, None)
    if consolidated is None:
        return None
    if not isinstance(consolidated, dict) or not isinstance(consolidated.get("metadata"), dict):
        raise ValueError("its consolidated metadata is malformed")
    documents = {paths.ROOT: root}
    for key in sorted(consolidated["metadata"], key=paths.order):
        if not paths.is_safe_key(key) or key.count("/") >= paths.MAX_DEPTH:
            raise ValueError(f"the path {key!r:.200} leaves the store, or is nested more than {paths.MAX_DEPTH} deep")
        parent = documents.get(paths.split("/" + key)[0])
        if parent is None or not is_group(parent):
            raise ValueError(f"{key!r:.200} is not inside a group")
        try:
            documents["/" + key] = checked(consolidated["metadata"][key])
        except ValueError:
            raise ValueError(f"the entry for {key!r:.200} is not Zarr v3 metadata") from None
        documents["/" + key].pop(CONSOLIDATED, None)
    return documents


def links_of(document: Document) -> dict[str, LinkNode]:
    """A group's links by name, with sources as they are stored."""
    attributes = document["attributes"]
    links = {}
    for entries, is_dangling in (
        (attributes.get(LINKS, []), False),
        (attributes.get(RESERVED, {}).get("dangling", []), True),
    ):
        for entry in entries:
            name = entry["name"]
            if not isinstance(name, str) or "/" in name or name in ("", ".", ".."):
                raise ValueError(f"a link has the name {name!r:.80}")
            links[name] = LinkNode(Reference.from_json(entry), is_dangling)
    return links


def with_links(document: Document, links: Mapping[str, LinkNode]) -> Document:
    """A group's document with exactly these links.

    Dangling links go into the reserved attribute, because one in ``_LINKS`` stops hdmf-zarr 0.14.
    """
    attributes = {name: value for name, value in document["attributes"].items() if name != LINKS}
    reserved = {key: value for key, value in attributes.pop(RESERVED, {}).items() if key != "dangling"}
    for name, link in links.items():
        entries = reserved.setdefault("dangling", []) if link.is_dangling else attributes.setdefault(LINKS, [])
        entries.append({**link.target.to_json(), "name": name})
    return document | {"attributes": attributes | ({RESERVED: reserved} if reserved else {})}


def rename_dimensions(documents: Mapping[str, Document], groups: Iterable[str]) -> dict[str, Document]:
    """New documents for the arrays in these groups whose ``dimension_names`` must change.

    xarray needs one name to have one length within a group, and the schema's own names break that for ragged columns.
    """
    members: dict[str, dict[str, Document]] = defaultdict(dict)
    wanted = set(groups)
    for path, document in documents.items():
        parent, name = paths.split(path)
        if parent in wanted and not is_group(document):
            members[parent][name] = document
    return {
        paths.join(parent, name): arrays[name] | {"dimension_names": names}
        for parent, arrays in members.items()
        for name, names in _name_dimensions(arrays).items()
        if names and arrays[name].get("dimension_names") != names
    }


def _name_dimensions(arrays: Mapping[str, Document]) -> dict[str, list[str]]:
    # xarray also refuses a dimension that shares its name with a scalar.
    lengths: dict[str, int | None] = {name: None for name, document in arrays.items() if not document["shape"]}
    chosen: dict[str, list[str]] = {}
    for array, document in sorted(arrays.items()):
        chosen[array] = names = []
        for axis, (label, length) in enumerate(zip(_labels(array, document), document["shape"], strict=True)):
            # A ragged column does not grow in step with its table, whoever appends to it.
            name = (
                f"{array}_{label}"
                if axis == 0 and f"{array}_index" in arrays and not label.startswith(array)
                else label
            )
            while name in names or lengths.setdefault(name, length) != length:
                name = f"{array}_{name}"
            names.append(name)
    return chosen


def _labels(array: str, document: Document) -> list[str]:
    for labels in document["attributes"].get(DIMENSION_LABELS), document.get("dimension_names"):
        if (
            isinstance(labels, list)
            and len(labels) == len(document["shape"])
            and all(isinstance(x, str) and x for x in labels)
        ):
            return labels
    return [f"{array}_dim{axis}" for axis in range(len(document["shape"]))]
