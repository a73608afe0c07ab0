"""Which arrays hdmf looks into as it reads a file, so that a remote store can fetch them all at once."""

import math
from collections.abc import Container, Sequence

# Constructors check vectors as short as these, such as a grid spacing or the list of experimenters.
_SHORT_VECTOR = 16


def is_read_on_opening(name: str, shape: Sequence[int], attributes: Container[str], of_parent: Container[str]) -> bool:
    """``attributes`` and ``of_parent`` are the names of the array's attributes and of its group's."""
    if "table" in attributes:  # rows of another table, whose bounds are checked
        return True
    if "colnames" in of_parent:
        return name == "id"
    return len(shape) <= 1 and math.prod(shape) <= (1 if name in ("data", "timestamps") else _SHORT_VECTOR)
