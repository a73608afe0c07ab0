"""The other files in which virtual and external datasets keep their values."""

import os
from dataclasses import dataclass
from typing import Any

import h5py

from hdmf_zarr.errors import ForbiddenLocationError, SourceError
from hdmf_zarr.hdf5.file import Hdf5File
from hdmf_zarr.storage.locations import canonical


@dataclass(frozen=True)
class OutsideFiles:
    locations: tuple[str, ...]
    #: The folder in which HDF5 must look for external files, if not where it would by itself.
    prefix: str | None = None

    def access_properties(self) -> Any:
        if self.prefix is None:
            return None
        properties = h5py.h5p.create(h5py.h5p.DATASET_ACCESS)
        properties.set_efile_prefix(os.fsencode(self.prefix))
        return properties


def external_files(file: Hdf5File, properties: Any, path: str) -> OutsideFiles:
    """HDF5 looks in the working directory, but files beside the HDF5 file are right wherever that is."""
    names = [os.fsdecode(properties.get_external(i)[0]) for i in range(properties.get_external_count())]
    _refuse_if_remote(file, path, names[0])
    folder = os.path.dirname(file.location)
    forced = os.environ.get("HDF5_EXTFILE_PREFIX", "").replace("${ORIGIN}", folder)
    usual, beside = (tuple(canonical(os.path.join(base, name)) for name in names) for base in (forced, folder))
    if not forced and usual != beside and all(map(os.path.isfile, beside)):
        return OutsideFiles(beside, folder)
    for name, location in zip(names, usual, strict=True):
        if not os.path.isfile(location):
            raise SourceError(f"cannot read {path} in {file.location}: its values are in {name}, which is missing")
    return OutsideFiles(usual)


def virtual_files(file: Hdf5File, properties: Any, path: str) -> OutsideFiles:
    """HDF5 reads a virtual dataset's missing source as fill values, without a word, so that is an error here."""
    mappings = range(properties.get_virtual_count())
    folder = os.path.dirname(file.location)
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", folder).split(os.pathsep)
    locations = set()
    for name, dataset in {(properties.get_virtual_filename(i), properties.get_virtual_dsetname(i)) for i in mappings}:
        if name != ".":
            _refuse_if_remote(file, path, name)
        if "%b" in name + dataset:
            continue
        if name == ".":
            exists = dataset in file.handle
        elif exists := (found := _find(name, [*filter(None, prefixes), folder, ""])) is not None:
            locations.add(canonical(found))
            with h5py.File(found, "r") as source:
                exists = dataset in source
        if not exists:
            raise SourceError(
                f"cannot read {path} in {file.location}: it is a view of {dataset} in {name}, which is missing"
            )
    return OutsideFiles(tuple(sorted(locations)))


def _find(name: str, folders: list[str]) -> Any:
    candidates = (os.path.join(folder, part) for part in (name, os.path.basename(name)) for folder in folders)
    return next(filter(os.path.exists, candidates), None)


def _refuse_if_remote(file: Hdf5File, path: str, name: str) -> None:
    if file.is_remote:
        raise ForbiddenLocationError(
            f"cannot read {path} in {file.location}: its values are in {name}, and HDF5 would look for that among "
            "local files. Download both, and use the copies"
        )
