"""What a reply says of an object, whichever client has asked."""

from typing import Any, NamedTuple

MISSING = 404
NO_BUCKET = 410
CONDITION_FAILED = 412
PAST_THE_END = 416
#: Stands for a status where a server has answered a range request with the whole object.
RANGE_IGNORED = 200
#: The same where it has sent a range of the object's compressed form, or of an object whose size it will not tell.
RANGE_USELESS = 206
#: After these only the whole object will do. A HEAD would not, since a signed URL allows one method.
NO_RANGE = (RANGE_IGNORED, RANGE_USELESS, PAST_THE_END)


class ObjectInfo(NamedTuple):
    key: str
    size: int
    etag: str | None
    modified: float
    #: What Google Cloud Storage takes for a condition, in place of the ETag. On the web, a digest of a redirect's end.
    generation: str | None = None

    @property
    def stamp(self) -> tuple[int, str | float]:
        """Differs between two versions of an object."""
        return self.size, self.etag or self.modified


def slice_of(span: Any) -> slice:
    """A range as obstore spells it, or ``None`` for all."""
    match span:
        case {"suffix": count}:
            return slice(-count, None)
        case {"offset": start}:
            return slice(start, None)
    return slice(*span or (0, None))
