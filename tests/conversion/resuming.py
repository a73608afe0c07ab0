"""A conversion that is stopped halfway."""

import pytest

from hdmf_zarr import convert
from tests.servers.files import Interrupted, interrupt_at

OPTIONS = {"shard_bytes": 0, "jobs": 1}
SHAPE = {"rows": 8000, "columns": 500}


def interrupt(source, destination, **options):
    with pytest.raises(Interrupted):
        convert(source, destination, progress=interrupt_at(0.5), **OPTIONS, **options)
