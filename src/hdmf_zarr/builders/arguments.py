"""The ``docval`` arguments that the IO classes share, hdmf-zarr 0.13's among them, and what they mean to the core."""

import os
from typing import Any

from hdmf.build import BuildManager, TypeMap
from zarr.abc.store import Store

from hdmf_zarr.builders.iterators import Streaming
from hdmf_zarr.compat.codecs import warn_deprecated
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.disk_cache import DiskCache
from hdmf_zarr.plan.options import LayoutOptions
from hdmf_zarr.runtime.threads import usable_cores

_REQUIRED = object()
PLACE = (str, os.PathLike, Store)


def argument(name: str, kind: Any, doc: str, default: Any = _REQUIRED) -> dict[str, Any]:
    return {"name": name, "type": kind, "doc": doc, **({} if default is _REQUIRED else {"default": default})}


STORAGE_OPTIONS = argument("storage_options", dict, "settings and credentials for a URL", None)
OPENING = (
    argument("path", PLACE, "a path, a URL or a zarr Store"),
    argument("mode", str, "one of r, r-, r+, a, w, w- and x"),
    argument("manager", (BuildManager, TypeMap), "the BuildManager to use", None),
    STORAGE_OPTIONS,
    argument("force_overwrite", bool, "let mode w replace a file or a Zarr v2 store", False),
)
HDF5_ONLY = (
    argument("driver", str, "accepted because pynwb passes it; it has no effect", None),
    argument("aws_region", str, "the region of an S3 bucket", None),
)
OPENING_EXTRAS = (
    argument("herd_path", (str, os.PathLike), "the HERD file to read and write", None),
    argument("allowed_locations", (str, list, tuple), "folders and URL prefixes that a remote store may link to", None),
    argument("index_source", (str, os.PathLike), "where the HDF5 file of a chunk index is, if it has moved", None),
    *HDF5_ONLY,
    argument("synchronizer", None, "from hdmf-zarr 0.13; it has no effect", None),
    argument("object_codec_class", None, "from hdmf-zarr 0.13; it has no effect", None),
    argument("cache", (str, os.PathLike, DiskCache), "a folder that keeps what is fetched from URLs", None),
)

CACHE_SPEC = argument("cache_spec", bool, "keep the schemas in the store", True)
CONSOLIDATE = argument("consolidate_metadata", bool, "copy all metadata into the root, so that it opens quickly", True)
WRITING = (
    argument("link_data", bool, "link to arrays of other Zarr stores instead of copying them", True),
    argument("exhaust_dci", bool, "finish each chunk iterator before the next, instead of taking turns", True),
)
FLUSH_EVERY = argument("flush_every", (int, float), "commit what iterators have given, every so many seconds", None)
COMPRESSION = argument("compression", str, "small, smallest or another of convert's, for the new arrays", "keep")
EXPORT_SOURCE = argument("export_source", str, "the source of the builders, if they are being exported", None)
EXPANDABLE = argument("expandable", None, "accepted as for HDF5; every Zarr array can grow", None)
PARALLEL = (
    argument("number_of_jobs", int, "processes that read each GenericDataChunkIterator; -1 is one per core", 1),
    argument("max_threads_per_process", int, "a limit on the threads of each such process", None),
    argument("multiprocessing_context", str, "how those processes start: fork, forkserver or spawn", None),
)


def access_from(kwargs: dict[str, Any]) -> Access:
    options = kwargs["storage_options"]
    if kwargs["aws_region"] is not None:
        options = {"client_kwargs": {"region_name": kwargs["aws_region"]}} | (options or {})
    return Access.of(options, kwargs.get("allowed_locations"), kwargs.get("index_source"), kwargs.get("cache"))


def streaming_from(kwargs: dict[str, Any]) -> Streaming:
    jobs = kwargs.get("number_of_jobs", 1)
    processes = max(1, usable_cores() + 1 + jobs) if jobs < 0 else jobs
    threads, start_method = kwargs.get("max_threads_per_process"), kwargs.get("multiprocessing_context")
    if (seconds := kwargs.get("flush_every")) is not None and not seconds >= 0:
        raise ValueError(f"flush_every is a number of seconds, and cannot be {seconds}")
    return Streaming(kwargs["exhaust_dci"], processes, threads, start_method, seconds)


def layout_from(kwargs: dict[str, Any]) -> LayoutOptions:
    return LayoutOptions(kwargs["compression"])


def anonymous_options(path: Any) -> dict[str, Any] | None:
    """For the helpers that take no storage options, and so read S3 without credentials."""
    return {"anon": True} if isinstance(path, str) and path.startswith("s3://") else None


#: Keywords of the IO classes that no longer do anything, and why.
WITHOUT_EFFECT = {
    "synchronizer": "a store has one writer at a time, and its threads need no locks of their own",
    "object_codec_class": "references are stored as plain paths",
}


def take_without_effect(kwargs: dict[str, Any]) -> dict[str, Any]:
    """The values of those keywords, with a warning for each that asks for something."""
    given = {name: kwargs.pop(name, None) for name in WITHOUT_EFFECT}
    for name, value in given.items():
        if value is not None and value is not False:
            warn_deprecated(f"'{name}' has no effect: {WITHOUT_EFFECT[name]}")
    return given


def merge_compressor(kwargs: dict[str, Any]) -> None:
    """Take ``compressor=`` for ``compressors=``."""
    if (compressor := kwargs.pop("compressor")) is not None:
        if kwargs["compressors"] is not None:
            raise TypeError("give 'compressors' or 'compressor', not both")
        kwargs["compressors"] = compressor


def load_extensions(type_map: TypeMap, extensions: Any) -> None:
    """Add ``extensions=``: the path of a namespace file, a ``TypeMap``, or a list of those."""
    for extension in extensions if isinstance(extensions, list) else [extensions]:
        if isinstance(extension, TypeMap):
            own, theirs = type_map.namespace_catalog, extension.namespace_catalog
            for name in theirs.namespaces:
                if name not in own.namespaces:
                    own.add_namespace(name, theirs.get_namespace(name))
            type_map.merge(extension)
        elif isinstance(extension, str | os.PathLike):
            type_map.load_namespaces(os.fspath(extension))
        else:
            raise ValueError(f"the extension {extension!r:.60} is neither a path nor a TypeMap")
