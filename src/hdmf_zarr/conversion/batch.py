"""Converting a folder of files, so that a bad one stops nothing and a second run does only what is missing."""

import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from hdmf_zarr.conversion.report import Outcome, Report
from hdmf_zarr.conversion.settings import Settings
from hdmf_zarr.conversion.single import convert_one
from hdmf_zarr.errors import DestinationError, HdmfZarrWarning, SourceError
from hdmf_zarr.formats.existing import Existing, existing_at
from hdmf_zarr.formats.finding import ZIPPED_STORE_SUFFIX, find_sources
from hdmf_zarr.formats.table import HDF5_SUFFIXES
from hdmf_zarr.places.locations import join_location
from hdmf_zarr.places.opening import open_folder
from hdmf_zarr.places.place import Place
from hdmf_zarr.places.urls import is_url
from hdmf_zarr.plan.cluster import Cluster, unshared_error
from hdmf_zarr.runtime.display import Progress

ProgressFor = Callable[[str], Progress | None]


class _Job(NamedTuple):
    name: str
    source: str
    destination: str
    size: int


def convert_folder(
    source: Place, destination: str, settings: Settings, progress_for: ProgressFor, cluster: Cluster | None = None
) -> Report:
    to_hdf5 = settings.to == "hdf5"
    found = find_sources(source, (ZIPPED_STORE_SUFFIX,) if to_hdf5 else HDF5_SUFFIXES, zarr3=to_hdf5)
    if not found:
        wanted = "none" if to_hdf5 else f"no file that ends in {', '.join(HDF5_SUFFIXES)}"
        raise SourceError(f"{source.location} is not a store, and holds {wanted}")
    _check_destination(destination, settings)
    settings = replace(settings, resume=settings.resume or not settings.overwrite)
    targets = [join_location(destination, _target_name(item.name, to_hdf5)) for item in found]
    uses = Counter(targets)
    outcomes: dict[str, Outcome] = {}
    jobs = []

    def note(job: _Job, outcome: Outcome) -> None:
        outcomes[job.name] = outcome
        if outcome.error:
            warnings.warn(f"{job.source} was not converted: {outcome.error}", HdmfZarrWarning, stacklevel=4)

    for item, target in zip(found, targets, strict=True):
        job = _Job(item.name, join_location(source.location, item.name), target, item.size)
        if item.error or uses[target] > 1:
            note(job, _failure(job, item.error or f"another file of the batch would also become {target}"))
        else:
            jobs.append(job)
    if cluster is None:
        results: Iterator[tuple[_Job, Outcome]] = (
            (job, _attempt(job, settings, progress_for(job.name))) for job in jobs
        )
    else:
        results = _on_cluster(jobs, settings, progress_for, cluster)
    for job, outcome in results:
        note(job, outcome)
    return Report([outcomes[item.name] for item in found])


def _check_destination(destination: str, settings: Settings) -> None:
    found = existing_at(open_folder(destination, settings.destination_options))
    if found not in (Existing.NOTHING, Existing.FOREIGN_FOLDER):
        raise DestinationError(f"{destination} is {found.value}, so it cannot be the folder for a batch")


def _target_name(name: str, to_hdf5: bool) -> str:
    stem = name.removesuffix(ZIPPED_STORE_SUFFIX).removesuffix(".zarr")
    if to_hdf5:
        return stem if stem.lower().endswith(HDF5_SUFFIXES) else f"{stem}.nwb"
    return f"{stem}.zarr"


def _attempt(job: _Job, settings: Settings, progress: Progress | None = None) -> Outcome:
    started = time.perf_counter()
    try:
        outcome = convert_one(job.source, job.destination, settings, progress)
    except Exception as error:
        return _failure(job, error, time.perf_counter() - started)
    return replace(outcome, source=str(job.source))  # as it is listed, not where a link leads


def _failure(job: _Job, error: BaseException | str, seconds: float = 0.0) -> Outcome:
    return Outcome(str(job.source), str(job.destination), "failed", 0, seconds, str(error) or repr(error))


def _on_cluster(
    jobs: list[_Job], settings: Settings, progress_for: ProgressFor, cluster: Cluster
) -> Iterator[tuple[_Job, Outcome]]:
    """A file is one worker's task, planning and all, unless it is so large that the others would wait for it."""
    total = sum(job.size for job in jobs)
    limit = cluster.largest_whole_file(total)
    to_hdf5 = settings.to == "hdf5"
    shared = [
        job for job in jobs if not to_hdf5 and (job.size > limit if job.size else cluster.has_idle_threads(len(jobs)))
    ]
    whole = sorted(set(jobs) - set(shared), key=lambda job: -job.size)
    done, progress = 0, progress_for(f"{len(whole)} files") if whole else None
    alone = (
        replace(settings, jobs=settings.jobs or (None if any(map(is_url, jobs[0][1:3])) else 1)) if jobs else settings
    )
    for job, outcome in cluster.map(_attempt, whole, alone):
        if not isinstance(outcome, Outcome):
            outcome = _failure(job, outcome)
        elif not outcome.error and (error := unshared_error(job.destination)):
            outcome = _failure(job, error, outcome.seconds)
        done += job.size
        if progress:
            progress(done, total - sum(job.size for job in shared))
        yield job, outcome
    for job in shared:
        yield job, _attempt(job, settings.on(cluster), progress_for(job.name))
