"""The least that an operation could cost: python -m benchmarks.floors FLOOR PATH [OUT]

copy        a plain copy of the file
h5py        opening it with pynwb, and h5py reading every attribute and value
read_copy   pynwb's own read(), and a copy of the file
build       hdmf's own pass over a workload that is in memory; PATH is NAME:SCALE
construct   hdmf making the containers from builders that are ready
decode      the codecs alone on the store's largest array, on one core
decode_all  the same on all cores
encode      the codecs alone on that array's values, on all cores
resolve, iterate, table
            that operation of benchmarks.measure on data that is in memory
"""

import shutil

import h5py
import numpy as np
from hdmf.container import Data
from pynwb import NWBHDF5IO, get_manager

from benchmarks import measure, workloads
from benchmarks.timing import run_as_script, timed
from hdmf_zarr import NWBZarrIO
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.model.nodes import arrays_of
from hdmf_zarr.places.access import Access
from hdmf_zarr.runtime.threads import run_parallel


def copy(result, path, out):
    with timed(result):
        shutil.copyfile(path, out)


def read_with_h5py(result, path, out):
    def read(name, node):
        dict(node.attrs)
        if isinstance(node, h5py.Dataset):
            # h5py makes a Python object of each reference, which a converter can do without.
            plain = [field for field in node.dtype.names or () if not node.dtype[field].hasobject]
            node.fields(plain)[()] if plain else node[()]

    with timed(result), NWBHDF5IO(path, "r"), h5py.File(path) as file:
        file.visititems(read)


def read_copy(result, path, out):
    with timed(result), NWBHDF5IO(path, "r") as io:
        io.read()
        shutil.copyfile(path, out)


def build(result, subject):
    name, scale = subject.split(":")
    nwb, manager = workloads.IN_MEMORY[name](float(scale), np.random.default_rng(0)), get_manager()
    with timed(result):
        manager.build(nwb, source="floor", root=True)


def construct(result, path):
    with NWBZarrIO(path, "r") as io:
        root = io.read_builder()
        with timed(result):
            io.manager.construct(root)


def largest_array(path):
    nodes = [node for _, node in arrays_of(open_snapshot(path, Access()).tree) if node.shape]
    array = max(nodes, key=lambda node: node.shape[0]).source
    return array.metadata, [data for coords in array.objects() for data in array.object_chunks(coords).values()]


def decode(result, path, jobs=1):
    metadata, chunks = largest_array(path)
    with timed(result):
        run_parallel(metadata.decode_chunk, chunks, jobs)


def encode(result, path):
    metadata, chunks = largest_array(path)
    values = [metadata.decode_chunk(data) for data in chunks]
    with timed(result):
        run_parallel(metadata.encode_chunk, values)


def in_memory(operation):
    def run(result, path):
        with NWBZarrIO(path, "r") as io:
            nwb = io.read()
            for column in nwb.all_children():
                if isinstance(column, Data):
                    column.transform(lambda data: data[:])
            with timed(result):
                operation(nwb)

    return run


FLOORS = {f.__name__: f for f in (copy, read_copy, build, construct, decode, encode)}
FLOORS |= {"h5py": read_with_h5py, "decode_all": lambda result, path: decode(result, path, None)}
FLOORS |= {f.__name__: in_memory(f) for f in (measure.resolve, measure.iterate, measure.table)}

if __name__ == "__main__":
    run_as_script(FLOORS, __doc__)
