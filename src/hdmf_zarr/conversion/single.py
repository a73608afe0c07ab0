"""Converting one file: read its tree, plan, run the plan, commit."""

import time
from contextlib import ExitStack

from hdmf_zarr.conversion.fingerprint import fingerprint
from hdmf_zarr.conversion.report import Outcome
from hdmf_zarr.conversion.settings import Settings
from hdmf_zarr.errors import DestinationError, IncompleteConversionError, SourceError
from hdmf_zarr.model import grid, paths
from hdmf_zarr.model.attributes import RESERVED, SPEC_LOCATION
from hdmf_zarr.model.nodes import arrays_of
from hdmf_zarr.model.schema import TYPE_KEYS, label_dimensions
from hdmf_zarr.plan.execution import Progress, check_plan, execute, threads
from hdmf_zarr.plan.planner import plan_tree
from hdmf_zarr.read.formats import open_source
from hdmf_zarr.read.source import Format, Source
from hdmf_zarr.storage.base import Storage
from hdmf_zarr.storage.catalog import Occupant, occupant, read_catalog
from hdmf_zarr.storage.locations import Place, contains, open_storage
from hdmf_zarr.storage.opening import create_session
from hdmf_zarr.write.inlining import inline_links

_SCHEMA_MARKS = {"nwb_version", SPEC_LOCATION, *TYPE_KEYS}
HDF5_SUFFIXES = (".nwb", ".h5", ".hdf5")
_ORIGIN = "converted_from"


def convert_one(source: Place, destination: Place, settings: Settings, progress: Progress | None = None) -> Outcome:
    started = time.perf_counter()
    options = settings.access.storage_options
    origin, target = open_storage(source, options), open_storage(destination, options)
    if contains(target.location, origin.location) or contains(origin.location, target.location):
        raise DestinationError(f"cannot convert {origin.location} to {target.location}: one lies inside the other")
    if settings.resume and not settings.overwrite and _is_finished(origin, target):
        return Outcome(origin.location, target.location, "skipped")
    with ExitStack() as cleanup:
        opened = cleanup.enter_context(open_source(origin, settings.access))
        if settings.requires_schema:
            _check_schema(opened)
        for path, reason in opened.skipped[:1]:
            raise IncompleteConversionError(f"cannot convert {opened.location} whole: {path}: {reason}")
        is_named_hdf5 = opened.format is not Format.HDF5 and target.location.lower().endswith(HDF5_SUFFIXES)
        to_hdf5 = settings.to == "hdf5" or (settings.to is None and is_named_hdf5)
        inputs = [origin.location, *inline_links(opened, cleanup, everything=to_hdf5)]
        if to_hdf5:
            from hdmf_zarr.conversion.to_hdf5 import write_hdf5

            write_hdf5(opened, target.location, settings, progress)
        else:
            label_dimensions(opened.tree)
            _write_store(opened, inputs, target, settings, progress)
    nbytes = sum(grid.nbytes(node.shape, node.dtype) for _, node in arrays_of(opened.tree))
    return Outcome(origin.location, target.location, "converted", nbytes, time.perf_counter() - started)


def _check_schema(source: Source) -> None:
    marks = source.tree[paths.ROOT].attributes.keys() & _SCHEMA_MARKS  # type: ignore[union-attr]
    if not marks and "/nwb_version" not in source.tree:
        raise SourceError(f"{source.location} is not an NWB file; pass --any-hdf5 to convert it all the same")


def _is_finished(origin: Storage, target: Storage) -> bool:
    if occupant(target) is not Occupant.STORE:
        return False
    reserved = read_catalog(target).documents[paths.ROOT]["attributes"].get(RESERVED, {})
    return bool(reserved.get(_ORIGIN) == fingerprint([origin.location]))


def _write_store(
    source: Source, inputs: list[str], target: Storage, settings: Settings, progress: Progress | None
) -> None:
    before = fingerprint(inputs, is_strict=True)
    plan = plan_tree(source.tree, target.location, settings.layout)
    root = plan.documents[paths.ROOT]["attributes"]
    root[RESERVED] = root.get(RESERVED, {}) | {_ORIGIN: fingerprint(inputs[:1])}
    token = f"{before} {settings.layout}".encode()
    session = create_session(target, replace=settings.overwrite, token=token, resume=settings.resume)
    try:
        session.keeps_unfinished = settings.resume
        check_plan(plan, session)
        session.keeps_unfinished = True
        execute(plan, session, settings.executor or threads(settings.jobs), progress, resume=settings.resume)
        if fingerprint(inputs, is_strict=True) != before:
            raise SourceError(f"{source.location} changed while it was being converted")
        session.commit()
    except SourceError:
        # Resuming cannot get past a bad source, so nothing is worth keeping.
        session.abandon()
        raise
    finally:
        session.discard()
