"""The checks that need nothing but the store: metadata, chunks, links and references."""

from collections.abc import Iterator
from contextlib import suppress

from hdmf_zarr.chunks.source import NodeArray
from hdmf_zarr.edit.buffer import open_array, ragged_mismatch
from hdmf_zarr.edit.editor import Session
from hdmf_zarr.edit.tables import uneven_column
from hdmf_zarr.errors import DamagedChunkError, HdmfZarrError
from hdmf_zarr.formats.links import LinkResolver
from hdmf_zarr.formats.zarr3.array import StoredArray
from hdmf_zarr.formats.zarr3.array_metadata import ArrayMetadata, Document
from hdmf_zarr.formats.zarr3.catalog import read_catalog, same_meaning
from hdmf_zarr.formats.zarr3.documents import decode_document, is_group, take_consolidated
from hdmf_zarr.formats.zarr3.snapshot import attributes_at, links_at, stored_node
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.attributes import references_in
from hdmf_zarr.model.grid import Shape
from hdmf_zarr.model.nodes import ArrayNode
from hdmf_zarr.model.occupancy import occupied_regions
from hdmf_zarr.model.references import Reference
from hdmf_zarr.runtime.progress import ByteCounter
from hdmf_zarr.runtime.threads import parallel_map
from hdmf_zarr.verification.faults import Fault


def metadata_faults(session: Session) -> Iterator[Fault]:
    """Where the consolidated copy and the nodes' own documents disagree, which shows other readers other content."""
    place = session.place
    nodes = sorted(session.documents.keys() - {paths.ROOT})
    copies = take_consolidated(decode_document(place.read(paths.METADATA_NAME) or b"")) or {}
    yield from (Fault(path, "it has chunks or members, but no metadata") for path in session.catalog.orphans)
    for path, data in zip(nodes, place.read_many([paths.metadata_key(path) for path in nodes]), strict=True):
        try:
            own = decode_document(data) if data is not None else None
        except ValueError as error:
            yield Fault(path, f"its metadata is unreadable: {error}")
            continue
        if own is None:
            yield Fault(path, "its metadata is missing")
        elif path in session.catalog.stale or not _agree(own, session.documents[path], copies.get(path)):
            yield Fault(path, "the consolidated copy of its metadata is stale, or one of the two is damaged")
    if place.can_list and not place.is_local:
        for path in sorted(read_catalog(place, use_consolidated=False).documents.keys() - session.documents.keys()):
            yield Fault(path, "the consolidated metadata lacks it")


def _agree(own: Document, *others: Document | None) -> bool:
    for other in filter(None, others):
        if own["node_type"] != other["node_type"] or not same_meaning(own, other):
            return False
        if not is_group(own) and own != other:
            try:
                if not ArrayMetadata.from_document(own).same_encoding(ArrayMetadata.from_document(other)):
                    return False
            except ValueError:
                return False
    return True


def chunk_faults(array: StoredArray, jobs: int | None, counter: ByteCounter) -> list[Fault]:
    if isinstance(array, NodeArray):
        return _source_faults(array.path, array.node, counter)
    metadata = array.metadata

    def check(coords: Shape) -> list[Fault]:
        try:
            for chunk, data in array.object_chunks(coords).items():
                array.decode(chunk, data)
        except DamagedChunkError as error:
            return [Fault(array.path, str(error))]
        finally:
            counter.add(
                grid.nbytes(
                    grid.region_shape(grid.block_region(coords, metadata.object_shape, metadata.shape)), metadata.dtype
                )
            )
        return []

    objects = array.objects()
    return [fault for found in parallel_map(check, objects, jobs if objects[1:] else 1) for fault in found]


def _source_faults(path: str, node: ArrayNode, counter: ByteCounter) -> list[Fault]:
    assert node.source is not None
    for region in occupied_regions(node):
        node.source.read(region)
        counter.add(grid.nbytes(grid.region_shape(region), node.dtype))
    return []


def pointer_faults(resolver: LinkResolver, path: str, *, reads_values: bool) -> Iterator[Fault]:
    """A node's links and references that lead nowhere."""
    session = resolver.home
    pointers: list[tuple[str, str, Reference]] = []
    for name, value in attributes_at(session, path).items():
        found = references_in({name: value})
        pointers += [(path, f"the reference in its attribute {name!r} is broken", reference) for reference in found]
    if is_group(session.documents[path]):
        pointers += [
            (paths.join(path, name), "the link dangles", link.target) for name, link in links_at(session, path).items()
        ]
    elif reads_values:
        elements = sorted(stored_node(open_array(session, path)).references())
        pointers += [(path, "a reference in it is broken", Reference.from_element(element)) for element in elements]
    for holder, what, reference in pointers:
        try:
            resolver.follow(reference, session)
        except (ValueError, HdmfZarrError) as error:
            yield Fault(holder, f"{what}: {error}")


def table_faults(session: Session) -> Iterator[Fault]:
    documents = session.documents
    for path, document in documents.items():
        with suppress(HdmfZarrError):  # what cannot be read is a fault already
            if not is_group(document):
                problems = [ragged_mismatch(session, path)]
            else:
                names = document["attributes"].get("colnames")
                absent = [
                    name
                    for name in map(str, names if isinstance(names, list) else ())
                    if paths.join(path, name) not in documents
                ]
                problems = [f"its column {name!r} is missing" for name in absent if name not in links_at(session, path)]
                problems.append(uneven_column(documents, path))
            yield from (Fault(path, problem) for problem in problems if problem)
