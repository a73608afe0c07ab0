"""Single arrays in stores of their own, for tests of what lies below NWB."""

from hdmf.build import DatasetBuilder, GroupBuilder

from hdmf_zarr import ZarrIO


def write_arrays(path, **arrays):
    """Each is data, or a ``DatasetBuilder`` of the same name."""
    builders = [
        data if isinstance(data, DatasetBuilder) else DatasetBuilder(name, data) for name, data in arrays.items()
    ]
    with ZarrIO(path, "w") as io:
        io.write_builder(GroupBuilder("root", datasets=builders))
    return path


def stored(path, data):
    """``data`` as the lazy array that a new store gives for it."""
    with ZarrIO(write_arrays(path, data=data), "r") as io:
        return io._file["data"]
