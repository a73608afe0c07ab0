"""Exporting an edited file to a store, and finding what differs."""

from hdmf_zarr import NWBZarrIO, verify
from tests.support.files import open_nwb


def export(source, change, *, passes_file=True, **options):
    target = source.with_name("out.zarr")
    with open_nwb(source) as reader, NWBZarrIO(target, "w") as writer:
        nwbfile = reader.read()
        change(nwbfile)
        writer.export(reader, nwbfile if passes_file else None, **options)
    return target


def differing(target, source):
    return {fault.path for fault in verify(target, against=source)}
