"""The checks that need nothing but the store: metadata, chunks, links, references and tables."""

from collections.abc import Iterator
from contextlib import suppress

from hdmf_zarr.edit.consistency import missing_parts
from hdmf_zarr.edit.tables import ragged_mismatch, uneven_column
from hdmf_zarr.errors import HdmfZarrError
from hdmf_zarr.formats.links import LinkResolver
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.model import paths
from hdmf_zarr.model.attributes import references_in
from hdmf_zarr.model.references import Reference
from hdmf_zarr.runtime.display import ByteCounter
from hdmf_zarr.verification.faults import Fault


def own_faults(snapshot: Snapshot, jobs: int | None, counter: ByteCounter) -> Iterator[Fault]:
    yield from (Fault(path, problem) for path, problem in snapshot.metadata_faults())
    resolver = LinkResolver(snapshot)
    for path in snapshot.paths:
        try:
            damage = [] if snapshot.is_group(path) else snapshot.chunk_faults(path, jobs, counter.add)
            yield from (Fault(path, problem) for problem in damage)
            yield from _pointer_faults(resolver, path, reads_values=not damage)
        except (HdmfZarrError, ValueError) as error:
            yield Fault(path, str(error))


def _pointer_faults(resolver: LinkResolver, path: str, *, reads_values: bool) -> Iterator[Fault]:
    """A node's links and references that lead nowhere."""
    snapshot = resolver.home
    pointers: list[tuple[str, str, Reference]] = []
    for name, value in snapshot.attributes(path).items():
        found = references_in({name: value})
        pointers += [(path, f"the reference in its attribute {name!r} is broken", reference) for reference in found]
    if snapshot.is_group(path):
        pointers += [
            (paths.join(path, name), "the link dangles", link.target) for name, link in snapshot.links(path).items()
        ]
    elif reads_values:
        elements = sorted(snapshot.node(path).references())
        pointers += [(path, "a reference in it is broken", Reference.from_element(element)) for element in elements]
    for holder, what, reference in pointers:
        try:
            resolver.follow(reference, snapshot)
        except (ValueError, HdmfZarrError) as error:
            yield Fault(holder, f"{what}: {error}")


def structure_faults(snapshot: Snapshot) -> Iterator[Fault]:
    yield from (Fault(path, problem) for path, problem in missing_parts(snapshot))
    for path in snapshot.paths:
        with suppress(HdmfZarrError):  # what cannot be read is a fault already
            if problem := (uneven_column if snapshot.is_group(path) else ragged_mismatch)(snapshot, path):
                yield Fault(path, problem)
