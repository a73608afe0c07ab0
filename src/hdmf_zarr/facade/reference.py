"""``ZarrReference``: a link or a reference as the dict that a store holds."""

from typing import Any

from hdmf.utils import docval

from hdmf_zarr.arguments import argument


def _entry(key: str) -> Any:
    return property(lambda self: self.get(key), lambda self, value: self.__setitem__(key, value))


class ZarrReference(dict[str, Any]):
    """A dict of ``source`` and ``path``, which are also attributes. ``ZarrIO.resolve_ref`` follows it."""

    @docval(
        argument("source", str, "the target's store, relative to the one that holds the reference", None),
        argument("path", str, "the target's path in that store", None),
        argument("object_id", str, "from hdmf-zarr 0.13: the target's object ID", None),
        argument("source_object_id", str, "from hdmf-zarr 0.13: the object ID of the target's root", None),
    )
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(source=kwargs.pop("source"), path=kwargs.pop("path"))
        self.update({key: value for key, value in kwargs.items() if value is not None})

    source = _entry("source")
    path = _entry("path")
    object_id = _entry("object_id")
    source_object_id = _entry("source_object_id")
