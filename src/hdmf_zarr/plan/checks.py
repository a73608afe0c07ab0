"""What is wrong with a plan only at one destination."""

import unicodedata

from hdmf_zarr.edit.editor import Session
from hdmf_zarr.errors import UnsupportedDataError
from hdmf_zarr.places.folder import Folder
from hdmf_zarr.places.locations import contains
from hdmf_zarr.plan.planner import Plan


def check_plan(plan: Plan, session: Session) -> None:
    if session.is_replacing:
        _check_sources_survive(plan, session.location)
    _check_names_differ(plan, session)


def _check_sources_survive(plan: Plan, location: str) -> None:
    """Refuse to replace a place that holds a file that the plan reads, other than the store itself."""
    for source in {job.source.location for job in plan.jobs}:
        if source and source != location and contains(location, source):
            raise UnsupportedDataError(f"cannot replace {location}: that would delete {source}, which is being read")


def _check_names_differ(plan: Plan, session: Session) -> None:
    seen: dict[str, str] = {}
    for path in {**session.documents, **plan.documents}:
        twin = seen.setdefault(unicodedata.normalize("NFC", path).casefold(), path)
        if twin != path:
            disk = session.place if isinstance(session.place, Folder) else session.base
            if isinstance(disk, Folder) and disk.ignores_case():
                raise UnsupportedDataError(
                    f"cannot store both {twin} and {path}: the disk of {session.location} ignores case"
                )
            return
