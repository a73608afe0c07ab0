"""Numbers of bytes as people write them."""

import re
from decimal import Decimal

_UNITS = {"": 1} | {
    prefix + mark: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for mark, base in (("", 1000), ("i", 1024))
}


def parse_size(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?)\s?([kmgt]i?)?b?", text.strip().lower())
    if match is None:
        raise ValueError(f"{text!r:.60} is not a size such as 500kB or 4MiB")
    return int(Decimal(match[1]) * _UNITS[match[2] or ""])
