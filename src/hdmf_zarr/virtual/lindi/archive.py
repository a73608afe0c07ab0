"""The tar form, which lists its own members so that two small reads find any of them."""

import json
from typing import Any

from hdmf_zarr.storage.byte_ranges import ByteSource

_FIRST_MEMBER = b".tar_entry.json\0"
_ENTRY = slice(512, 1536)
INDEX_MEMBER = "lindi.json"


def is_archive(head: bytes) -> bool:
    return head.startswith(_FIRST_MEMBER)


def list_members(file: ByteSource, head: bytes) -> dict[str, tuple[int, int]]:
    """The offset and the size of each member's data."""
    offset, size = _place(json.loads(head[_ENTRY])["index"], file)
    listing = head[offset : offset + size] if offset + size <= len(head) else bytes(file.read(offset, size))
    return {member["n"]: _place(member, file) for member in json.loads(listing)["files"]}


def _place(member: Any, file: ByteSource) -> tuple[int, int]:
    offset, size = member["d"], member["s"]
    if type(offset) is not int or type(size) is not int or not 0 <= offset <= offset + size <= file.size:
        raise ValueError(f"its member {member['n']!r:.80} lies past its end")
    return offset, size
