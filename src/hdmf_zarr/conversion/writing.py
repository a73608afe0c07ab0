"""Writing a source as a store, a zipped store or an HDF5 file. Each appears whole or not at all."""

import os
import uuid
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import h5py

from hdmf_zarr.commit.transaction import clear
from hdmf_zarr.conversion.checking import check_copy, check_stage
from hdmf_zarr.conversion.content import Content
from hdmf_zarr.conversion.estimate import Estimate, estimate_hdf5, estimate_store
from hdmf_zarr.conversion.origin import digest, fingerprint, store_has_mark
from hdmf_zarr.conversion.settings import Settings
from hdmf_zarr.edit.editor import Editor
from hdmf_zarr.edit.modes import create_store
from hdmf_zarr.errors import (
    DestinationError,
    HdmfZarrError,
    HdmfZarrWarning,
    SourceError,
    StorageError,
    VerificationError,
)
from hdmf_zarr.formats.existing import Existing, existing_at
from hdmf_zarr.formats.hdf5.writing.layout import Choices, expandable_arrays
from hdmf_zarr.formats.hdf5.writing.tree import TreeWriter
from hdmf_zarr.formats.notes import as_comment, conversion_notes
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.formats.zarr3.journal import UNFINISHED
from hdmf_zarr.model import paths
from hdmf_zarr.model.attributes import RESERVED
from hdmf_zarr.model.nodes import arrays_of
from hdmf_zarr.model.paths import CONTROL_FOLDER, CONTROL_PREFIX, METADATA_NAME
from hdmf_zarr.model.schema import label_dimensions
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.atomic_file import atomic_file, taken_error
from hdmf_zarr.places.folder import Folder
from hdmf_zarr.places.locations import contains, join_location, split_location
from hdmf_zarr.places.opening import open_file, open_folder, open_place
from hdmf_zarr.places.place import Place, Prefixed
from hdmf_zarr.places.urls import is_url
from hdmf_zarr.places.zip_writing import max_zip_bytes, zip_parts
from hdmf_zarr.plan.executors import threads
from hdmf_zarr.plan.links import outward_pointers
from hdmf_zarr.plan.options import LEVELS, LayoutOptions
from hdmf_zarr.plan.planner import Changes, Plan, plan_changes
from hdmf_zarr.plan.tasks import Objects, Receipt, Task
from hdmf_zarr.runtime.display import Progress


class StoreWriting:
    """One source on its way to a store. ``state`` tells whether what is read has changed."""

    def __init__(
        self, content: Content, state: Callable[[], str], mark: str, settings: Settings, progress: Progress | None
    ) -> None:
        self.content, self.source, self.mark, self.settings = content, content.source, mark, settings
        self._state, self._before, self._progress = state, state(), progress

    def plan(self, location: str, separator: str = ".") -> Plan:
        label_dimensions(tree := dict(self.source.tree))
        layouts = {path: replace(each, separator=separator) for path, each in self.content.layouts.items()}
        options = replace(self.settings.layout, separator=separator)
        plan = plan_changes(Changes(tree, layouts=layouts), location, options=options)
        root = plan.documents[paths.ROOT]["attributes"]
        root[RESERVED] = root.get(RESERVED, {}) | conversion_notes(self.mark, self.content.excluded)
        return plan

    def write(self, plan: Plan, target: Place, *, replaces: bool, then: Callable[[], None] | None = None) -> None:
        """``then`` runs after the commit, while other writers are still kept out."""
        settings = self.settings
        # Layouts are chosen by trial, so other releases of the codecs may choose others for the same options.
        layouts = [
            (array.path, array.metadata.object_shape, array.metadata.chunks, array.metadata.codecs)
            for array in plan.arrays
        ]
        # References name other stores, so which files are in the batch shows in the chunks.
        others = sorted({str(to.source) for _, to in outward_pointers(self.source.tree, self.source.location)})
        token = f"{self._before} {settings.layout} {digest([*layouts, *settings.rules, *others])}".encode()
        editor = create_store(target, replace=replaces, token=token, resume=settings.resume)
        try:
            editor.keeps_unfinished = settings.resume
            editor.check(plan)
            editor.keeps_unfinished = True
            checks: list[Callable[[], None]] = []
            editor.run(plan, partial(self._execute, editor, checks), self._progress, resume=settings.resume)
            for check in checks if settings.verify else ():
                check()
            editor.commit()
            if then:
                then()
        finally:
            editor.discard()

    def _execute(
        self,
        editor: Editor,
        checks: list[Callable[[], None]],
        objects: Objects,
        stage: Place,
        on_done: Callable[[Task], None],
    ) -> list[Receipt]:
        """It adds to ``checks`` that of the stage, for when the editor has all documents."""
        checks.append(partial(self._check, editor, stage, on_done))
        try:
            receipts = (self.settings.executor or threads(self.settings.jobs))(objects, stage, on_done)
            if self._state() != self._before:
                message = f"{self.source.location} changed while it was being converted"
                if not self.source.may_grow:
                    raise SourceError(message)
                warnings.warn(f"{message}; rows that were added since are left out", HdmfZarrWarning, stacklevel=2)
        except SourceError as error:
            # Resuming cannot get past a bad source, so nothing is worth keeping. It can get past a bad network.
            editor.keeps_unfinished = isinstance(error.__cause__, StorageError)
            raise
        return receipts

    def _check(self, editor: Editor, stage: Place, on_done: Callable[[Task], None]) -> None:
        try:
            # A task that is done tells other writers that this one is alive.
            check_stage(self.content, stage, editor.documents, self.settings, lambda *_: on_done(Task()))
        except VerificationError:
            editor.keeps_unfinished = False  # resuming would keep the wrong chunks
            raise


def preview_store(writing: StoreWriting, target: Place, *, is_zipped: bool) -> Estimate:
    """It refuses the destinations that writing would."""
    settings, location = writing.settings, target.location
    if is_zipped:
        check_zip_destination(location, settings.destination_options, overwrite=settings.overwrite)
    else:
        _check_folder(target, settings)
        found = existing_at(target)
        is_replaceable = found is Existing.UNFINISHED or (found is Existing.STORE and settings.overwrite)
        if found is not Existing.NOTHING and not is_replaceable:
            raise DestinationError(f"{location} already exists, and is {found.value}")
    plan = writing.plan(location) if is_zipped else writing.plan(location, target.traits.separator)
    return estimate_store(plan, target.traits, settings.jobs, is_zipped=is_zipped)


def write_folder(writing: StoreWriting, target: Place) -> None:
    _check_folder(target, writing.settings)
    writing.write(writing.plan(target.location, target.traits.separator), target, replaces=writing.settings.overwrite)


def _check_folder(target: Place, settings: Settings) -> None:
    location = target.location
    # In a bucket a prefix can have the name of an object, which would then hide it.
    is_hidden = target.traits.has_stamps and open_file(location, settings.destination_options, head_bytes=1)
    if is_hidden or (target.traits.is_local and existing_at(target) is Existing.FILE):
        raise DestinationError(f"{location} already exists, and is a file; a store never replaces one")
    if target.traits.is_local and existing_at(target) is Existing.ZARR2_STORE:
        raise DestinationError(f"{location} already exists, and is a Zarr v2 store; convert to another place")
    if not (settings.overwrite or settings.resume) and existing_at(target) is Existing.UNFINISHED:
        raise DestinationError(f"{location} already exists, and is an unfinished store; pass --resume or --overwrite")


def write_zip(writing: StoreWriting, target: Place) -> None:
    settings, location = writing.settings, target.location
    options = settings.destination_options
    check_zip_destination(location, options, overwrite=settings.overwrite)
    draft = draft_of(location, options)

    def finish() -> None:
        packing = partial(pack, draft, location, options, settings.overwrite, settings.verify)
        settings.delegate(packing) if settings.delegate else packing()
        remove_draft(draft)

    if settings.resume and store_has_mark(draft, writing.mark):
        if settings.verify:
            opener = partial(open_snapshot, Prefixed(draft, "", location), Access())
            check_copy(writing.content, opener, settings, None)
        finish()
    else:
        writing.write(writing.plan(location), draft, replaces=True, then=finish)


_PACKING = f"{CONTROL_FOLDER}/packing/"


def holds_zipped_store(location: str, storage_options: dict[str, Any] | None) -> bool:
    with suppress(HdmfZarrError):
        if open_file(location, storage_options, head_bytes=1) is not None:
            return existing_at(open_place(location, storage_options)) in (Existing.STORE, Existing.ZARR2_STORE)
    return False


def check_zip_destination(location: str, storage_options: dict[str, Any] | None, *, overwrite: bool) -> None:
    if not (open_file(location, storage_options, head_bytes=1) if is_url(location) else os.path.lexists(location)):
        return
    if not holds_zipped_store(location, storage_options):
        raise DestinationError(f"{location} already exists, and is not a zipped Zarr store; it is never replaced")
    if not overwrite:
        raise DestinationError(f"{location} already exists, and is a zipped Zarr store")


def draft_of(location: str, storage_options: dict[str, Any] | None) -> Place:
    folder, name = split_location(location)
    return open_folder(join_location(folder, f".{name}.hdmf-zarr-parts"), storage_options)


def pack(
    draft: Place, location: str, storage_options: dict[str, Any] | None, overwrite: bool, checks: bool = False
) -> None:
    """The zip file appears whole or not at all, even if a cluster runs this twice."""
    folder, name = split_location(location)
    parts = zip_parts(draft)
    if draft.traits.is_local:
        draft.delete_all(_PACKING)  # what an interrupted run left
        packed = _PACKING + uuid.uuid4().hex
        draft.write(packed, parts)
        draft.make_durable([packed])
        if checks:
            _check_packed(os.path.join(draft.location, packed), None, location)
        check_zip_destination(location, storage_options, overwrite=overwrite)
        os.replace(os.path.join(draft.location, packed), location)
        Folder(folder).make_durable([])
    else:
        open_folder(folder, storage_options).write_large(name, parts, max_zip_bytes(draft))
        if checks:
            _check_packed(location, storage_options, location)


def _check_packed(packed: str, storage_options: dict[str, Any] | None, location: str) -> None:
    """The values were compared before they were packed, and the checksums vouch for them."""
    with open_snapshot(packed, Access(storage_options)) as store:
        for path, problem in [*store.metadata_faults(), *store.object_faults(None)]:
            raise VerificationError(f"{location} was damaged as it was packed. In {path}, {problem}")


def remove_draft(draft: Place) -> None:
    # Unmarked and without its root, what an interruption left of it could be neither resumed nor replaced.
    draft.write(UNFINISHED, [])
    draft.delete(METADATA_NAME)
    clear(draft)
    draft.delete_all(CONTROL_PREFIX)
    if draft.traits.is_local:
        os.rmdir(draft.location)


def preview_hdf5(content: Content, location: str, settings: Settings) -> Estimate:
    _check_destination(location, _inputs(content), overwrite=settings.overwrite)
    return estimate_hdf5(content.source.tree, location, *_choices(content, settings), settings.jobs)


def write_hdf5(content: Content, location: str, mark: str, settings: Settings, progress: Progress | None) -> None:
    source, inputs = content.source, _inputs(content)
    _check_destination(location, inputs, overwrite=settings.overwrite)
    before = fingerprint(inputs, is_strict=True)
    writer = TreeWriter(source.tree, location, *_choices(content, settings))
    with atomic_file(location, overwrite=settings.overwrite) as draft:
        file = h5py.File(draft, "x", **writer.file_keywords)
        try:
            writer.write(file, settings.jobs, progress)
            file["/"].id.set_comment(b".", as_comment(conversion_notes(mark, content.excluded)).encode())
        except BaseException:
            with suppress(Exception):  # on a full disk this fails too, and says less
                file.close()
            raise
        file.close()
        if settings.verify:
            check_copy(content, partial(open_snapshot, draft, Access()), settings, None)
        if fingerprint(inputs, is_strict=True) != before:
            raise SourceError(f"{source.location} changed while it was being converted")
        _check_destination(location, inputs, overwrite=settings.overwrite)


def _inputs(content: Content) -> list[str]:
    origins = (node.source.location for _, node in arrays_of(content.source.tree) if node.source)
    return sorted({content.source.location, *filter(None, origins)})


def _choices(content: Content, settings: Settings) -> tuple[Choices, dict[str, Choices]]:
    """For the file, and for the arrays that a rule takes."""
    if settings.layout.shard_bytes or any(rule.shards or rule.shard_bytes for rule in settings.rules):
        warnings.warn("HDF5 has no shards, so the shard size has no effect", HdmfZarrWarning, stacklevel=2)
    growable = expandable_arrays(content.source.tree)

    def of(layout: LayoutOptions) -> Choices:
        level = layout.level or (LEVELS[layout.compression][1] if layout.compression in LEVELS else None)
        return Choices(layout.compression, level, layout.chunk_bytes, growable)

    return of(settings.layout), {path: of(layout) for path, layout in content.layouts.items()}


def _check_destination(location: str, inputs: list[str], *, overwrite: bool) -> None:
    if not os.path.isabs(location):
        raise DestinationError(f"cannot write HDF5 to {location}: convert to a local file, and upload that")
    for origin in inputs:
        if contains(origin, location):
            raise DestinationError(f"cannot write to {location}: that would change {origin}, which is being read")
    if not os.path.lexists(location):
        return
    if not os.path.isfile(location) or (os.path.getsize(location) and not h5py.is_hdf5(location)):
        raise DestinationError(f"{location} exists and is not an HDF5 file, so it is never replaced")
    if not overwrite:
        raise taken_error(location)
