"""Converting a folder of files, so that a bad one stops nothing and a second run does only what is missing."""

import os
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace

from hdmf_zarr.conversion.report import Outcome, Report
from hdmf_zarr.conversion.settings import Settings
from hdmf_zarr.conversion.single import HDF5_SUFFIXES, convert_one
from hdmf_zarr.errors import HdmfZarrWarning, SourceError
from hdmf_zarr.model.paths import METADATA_NAME
from hdmf_zarr.plan.execution import Progress


def convert_folder(
    source: str, destination: str, settings: Settings, progress_for: Callable[[str], Progress | None]
) -> Report:
    names = list(_convertible(source))
    if not names:
        raise SourceError(f"{source} is not a store, and holds no file that ends in {', '.join(HDF5_SUFFIXES)}")
    settings = replace(settings, resume=settings.resume or not settings.overwrite)
    report = Report()
    for name in names:
        origin = os.path.join(source, name)
        target = os.path.join(destination, name if name.endswith(".zarr") else f"{name}.zarr")
        started = time.perf_counter()
        try:
            outcome = convert_one(origin, target, settings, progress_for(name))
        except Exception as error:
            outcome = Outcome(origin, target, "failed", 0, time.perf_counter() - started, str(error) or repr(error))
            warnings.warn(f"{origin} was not converted: {outcome.error}", HdmfZarrWarning, stacklevel=3)
        report.outcomes.append(outcome)
    return report


def _convertible(root: str) -> Iterator[str]:
    """HDF5 files and Zarr v2 stores below a folder, by their paths from it."""
    for folder, subfolders, files in os.walk(root):
        if ".zgroup" in files:
            yield os.path.relpath(folder, root)
        is_store = ".zgroup" in files or METADATA_NAME in files
        subfolders[:] = [] if is_store else sorted(name for name in subfolders if not name.startswith("."))
        for name in [] if is_store else sorted(files):
            if name.lower().endswith(HDF5_SUFFIXES) and not name.startswith("."):
                yield os.path.relpath(os.path.join(folder, name), root)
