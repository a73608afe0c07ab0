"""Converting a folder of files, so that a bad one stops nothing and a second run does only what is missing."""

import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from hdmf_zarr.conversion.report import Outcome, Report
from hdmf_zarr.conversion.settings import Membership, Settings
from hdmf_zarr.conversion.single import check_rules, convert_one
from hdmf_zarr.conversion.survey import Survey, files_named_by, in_waves, reachable, survey
from hdmf_zarr.edit.exclusion import Within
from hdmf_zarr.errors import DestinationError, HdmfZarrWarning, SourceError
from hdmf_zarr.formats.archive import converted_name, files_in, sources_among
from hdmf_zarr.formats.existing import Existing, existing_at
from hdmf_zarr.formats.finding import Found
from hdmf_zarr.formats.table import HDF5_SUFFIXES
from hdmf_zarr.places.locations import canonical, contains, join_location
from hdmf_zarr.places.opening import open_folder
from hdmf_zarr.places.place import Place
from hdmf_zarr.places.urls import is_url
from hdmf_zarr.plan.cluster import Cluster, unshared_error
from hdmf_zarr.runtime.display import Progress
from hdmf_zarr.runtime.threads import MAX_DEFAULT_JOBS, parallel_map

ProgressFor = Callable[[str], Progress | None]


@dataclass(eq=False)
class _Job:
    source: str
    destination: str
    size: int
    batch: Membership


def convert_folder(
    source: Place, destination: str, settings: Settings, progress_for: ProgressFor, cluster: Cluster | None = None
) -> Report:
    found = _sources(source, destination, settings)
    _check_destination(destination, settings)
    settings = replace(settings, resume=settings.resume or not settings.overwrite)
    jobs = [
        _Job(
            join_location(source.location, item.name),
            join_location(destination, converted_name(item.name, settings.to == "hdf5")),
            item.size,
            Membership(source.location, destination, item.name),
        )
        for item in found
    ]
    uses = Counter(job.destination for job in jobs)
    refusals = {
        job: item.error or f"another file of the batch would also become {job.destination}"
        for job, item in zip(jobs, found, strict=True)
        if item.error or uses[job.destination] > 1
    }
    # By the location of each one's store, as links spell it.
    stores = {canonical(job.destination): job for job in jobs if job not in refusals}
    surveys = _survey_all(stores, source.location, settings, cluster)
    refusals |= _torn_links(stores, surveys)
    needs = {store: list(surveys[store].needs) if store in surveys else [] for store in stores}
    outcomes: dict[_Job, Outcome] = {}

    def note(job: _Job, outcome: Outcome) -> None:
        outcomes[job] = outcome
        if outcome.error:
            warnings.warn(f"{job.source} was not converted: {outcome.error}", HdmfZarrWarning, stacklevel=4)

    def fail_dependants(wave: set[str]) -> None:
        """People delete a source once it is done, which it is not while a link of its store leads nowhere."""
        failed = {store for store, job in stores.items() if job in outcomes and outcomes[job].error}
        for store in sorted(wave - failed) if failed else ():
            if lacking := sorted(reachable(store, needs) & failed):
                job, cause = stores[store], f"it links to {stores[lacking[0]].source}, which was not converted"
                note(job, _failure(job, cause))

    for job, cause in refusals.items():
        note(job, _failure(job, cause))
    for wave in in_waves(needs):
        fail_dependants(wave)
        ready = [job for store, job in stores.items() if store in wave and job not in outcomes]
        if cluster is None:
            results: Iterator[tuple[_Job, Outcome]] = (
                (job, _attempt(job, settings, progress_for(job.batch.name))) for job in ready
            )
        else:
            results = _on_cluster(ready, settings, progress_for, cluster)
        for job, outcome in results:
            note(job, outcome)
        fail_dependants(wave)  # those that link to each other
    return Report([outcomes[job] for job in jobs])


def _sources(source: Place, destination: str, settings: Settings) -> list[Found]:
    everything = files_in(source)
    if found := sources_among(everything, source.location, destination, settings.to == "hdf5"):
        others = (join_location(source.location, item.name) for item in set(everything) - set(found))
        # Such a store may have been added to since it was made.
        if settings.to != "hdf5" and (twins := sorted(at for at in others if not contains(destination, at))):
            more = f" (and {len(twins) - 1} more such stores)" if twins[1:] else ""
            message = f"{twins[0]} is passed over for the file of its name that lies beside it{more}"
            warnings.warn(message, HdmfZarrWarning, stacklevel=4)
        return found
    if everything and settings.to != "hdf5" and source.location == destination:
        raise DestinationError(f"cannot convert the stores in {destination} in place; give another folder")
    wanted = "none" if settings.to == "hdf5" else f"no file that ends in {', '.join(HDF5_SUFFIXES)}, and no store"
    raise SourceError(f"{source.location} is not a store, and holds {wanted}")


def _check_destination(destination: str, settings: Settings) -> None:
    found = existing_at(open_folder(destination, settings.destination_options))
    if found not in (Existing.NOTHING, Existing.FOREIGN_FOLDER):
        raise DestinationError(f"{destination} is {found.value}, so it cannot be the folder for a batch")


# Before anything is written


def _survey_all(stores: dict[str, _Job], folder: str, settings: Settings, cluster: Cluster | None) -> dict[str, Survey]:
    """Of the files that link to others, and of all if there are rules. What does not open fails when its turn comes."""
    jobs = list(stores.values())
    if settings.to != "hdf5" and len(jobs) > 1:
        by_source = {canonical(job.source): store for store, job in reversed(stores.items())}
        named = {canonical(job.source): files for job, files in _look_at(_named_by, jobs, settings, cluster)}
        for job in jobs:
            own = canonical(job.source)
            others = sorted(reachable(own, named) & by_source.keys() - {own})
            job.batch = replace(job.batch, destinations={other: by_source[other] for other in others})
    wanted = [job for job in jobs if settings.rules or job.batch.destinations]
    surveys = {canonical(job.destination): found for job, found in _look_at(_survey, wanted, settings, cluster)}
    if surveys:
        matched = {rule for found in surveys.values() for rule in found.matched}
        decisive = {rule for found in surveys.values() for rule in found.decisive}
        unread = f", of whose files {count} cannot be read" if (count := len(wanted) - len(surveys)) else ""
        check_rules(settings.rules, matched, decisive, folder + unread)
    return surveys


def _named_by(job: _Job, settings: Settings) -> set[str]:
    return files_named_by(job.source, settings.access)


def _survey(job: _Job, settings: Settings) -> Survey:
    return survey(job.source, canonical(job.destination), replace(settings, batch=job.batch))


def _look_at(
    look: Callable[[_Job, Settings], Any], jobs: list[_Job], settings: Settings, cluster: Cluster | None
) -> list[tuple[_Job, Any]]:
    def attempt(job: _Job) -> tuple[_Job, Any]:
        try:
            return job, look(job, settings)
        except Exception as error:
            return job, error

    if cluster is not None:
        results = list(cluster.map(look, jobs, settings))
    else:
        with warnings.catch_warnings(action="ignore"):  # they come again when the file is converted
            results = parallel_map(attempt, jobs, MAX_DEFAULT_JOBS if jobs and is_url(jobs[0].source) else 1)
    for job, result in results:
        if isinstance(result, Exception):
            # Should it open after all, nobody knows what it needs, so it copies what it links to.
            job.batch = replace(job.batch, destinations={})
    return [(job, result) for job, result in results if not isinstance(result, Exception)]


def _torn_links(stores: dict[str, _Job], surveys: dict[str, Survey]) -> dict[_Job, str]:
    """The files that cannot be converted, among them those from which the rules take what another file needs."""
    refusals = {stores[store]: found.error for store, found in surveys.items() if found.error}
    for store, found in surveys.items():
        for other, targets in found.needs.items():
            gone = Within(surveys[other].gone if other in surveys else ())
            if target := next((path for path in targets if path in gone), None):
                refusals.setdefault(
                    stores[other],
                    f"cannot leave {target} out of it, because {targets[target]} in {stores[store].source} leads there",
                )
    return refusals


# Converting


def _attempt(job: _Job, settings: Settings, progress: Progress | None = None) -> Outcome:
    started = time.perf_counter()
    try:
        outcome = convert_one(job.source, job.destination, replace(settings, batch=job.batch), progress)
    except Exception as error:
        return _failure(job, error, time.perf_counter() - started)
    return replace(outcome, source=str(job.source))  # as it is listed, not where a link leads


def _failure(job: _Job, error: BaseException | str, seconds: float = 0.0) -> Outcome:
    return Outcome(str(job.source), str(job.destination), "failed", 0, seconds, str(error) or repr(error))


def _on_cluster(
    jobs: list[_Job], settings: Settings, progress_for: ProgressFor, cluster: Cluster
) -> Iterator[tuple[_Job, Outcome]]:
    """A file is one worker's task, planning and all, unless it is so large that the others would wait for it."""
    if not jobs:
        return
    total = sum(job.size for job in jobs)
    limit = cluster.largest_whole_file(total)
    can_share = settings.to != "hdf5" and not settings.dry_run
    shared = [
        job for job in jobs if can_share and (job.size > limit if job.size else cluster.has_idle_threads(len(jobs)))
    ]
    whole = sorted(set(jobs) - set(shared), key=lambda job: (-job.size, job.source))
    done, progress = 0, progress_for(f"{len(whole)} files") if whole else None
    is_waiting = is_url(jobs[0].source) or is_url(jobs[0].destination)
    for job, outcome in cluster.map(
        _attempt, whole, replace(settings, jobs=settings.jobs or (None if is_waiting else 1))
    ):
        if not isinstance(outcome, Outcome):
            outcome = _failure(job, outcome)
        elif not (outcome.error or settings.dry_run) and (error := unshared_error(job.destination)):
            outcome = _failure(job, error, outcome.seconds)
        done += job.size
        if progress:
            progress(done, total - sum(job.size for job in shared))
        yield job, outcome
    for job in shared:
        yield job, _attempt(job, settings.on(cluster), progress_for(job.batch.name))
