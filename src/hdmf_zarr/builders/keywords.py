"""The keywords that only hdmf-zarr 0.13 has."""

import inspect
import os
import warnings
from typing import Any

import hdmf.utils
from hdmf.build import TypeMap

#: Keywords of the IO classes that no longer do anything, and why.
WITHOUT_EFFECT = {
    "synchronizer": "a store has one writer at a time, and its threads need no locks of their own",
    "object_codec_class": "references are stored as plain paths",
}
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def warn_deprecated(message: str) -> None:
    """Warn at the caller's own line, because Python hides a ``DeprecationWarning`` that points into a library."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and _is_library(frame.f_code.co_filename):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DeprecationWarning, stacklevel=level)


def _is_library(filename: str) -> bool:
    return filename.startswith(_PACKAGE) or filename == hdmf.utils.__file__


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
