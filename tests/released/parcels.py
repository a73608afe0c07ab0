"""Everything that users can pickle, what each such thing reads, and moving a pickle to where its files now are."""

import pickle
import pickletools
import struct
import zipfile

import numpy as np
import zarr
from numcodecs import Delta

from hdmf_zarr import IndexStore, NWBZarrIO, ZarrDataIO, ZarrIO, convert, verify
from hdmf_zarr.samples import NWBWindowReader, TensorStoreZarrReader, ZarrReader
from hdmf_zarr.utils import ZarrReference
from tests.released.jobs import digest
from tests.support.arrays import stored

FILES = ("store.zarr", "store.zarr.zip", "v2.zarr", "source.index", "source.lindi.json")
ARRAYS = ("acquisition/lfp/data", "intervals/trials/stimulus", "intervals/trials/timeseries")


def things(folder, url):
    """By name. ``url`` serves ``folder``."""
    memory = zarr.storage.MemoryStore()
    convert(folder / "source.nwb", memory)
    places = {name: folder / name for name in FILES} | {f"web {name}": f"{url}/{name}" for name in FILES}
    places |= {
        "journal": folder / "journal.zarr",
        "nameless web zip": f"{url}/packed",
        "MemoryStore": memory,
        "ZipStore": zarr.storage.ZipStore(f"{folder}/store.zarr.zip", mode="r"),
    }
    found = {}
    for name, place in places.items():
        root = ZarrIO(place, "r")._file
        found[f"{name}, nodes"] = [*(root[path] for path in ARRAYS), root[ARRAYS[0]].astype("f8"), root["acquisition"]]
        found[f"{name}, store"] = root.store
        found[f"{name}, windows"] = NWBWindowReader(place, ["lfp", "speed"], duration=0.5, output="numpy")
    linked = NWBZarrIO(folder / "linking.zarr", "r").read().acquisition["speed"].data
    subsampling = {"coordinated_subsampling": {"n_points": 15, "target_keys": ["coords"]}, "seed": 1}
    filtered = stored(zarr.storage.MemoryStore(), ZarrDataIO(np.arange(9), filters=[Delta("i8")]))
    return found | {
        "array behind a link to HDF5": linked,
        "attributes of Zarr v2": ZarrIO(folder / "v2.zarr", "r")._file[ARRAYS[0]].attrs,
        "IndexStore": IndexStore(folder / "source.index"),
        "web IndexStore": IndexStore(f"{url}/source.lindi.json"),
        "trial windows": NWBWindowReader(
            folder / "store.zarr", ["lfp"], trials="trials", columns=["stimulus"], apply_conversion=True, output="numpy"
        ),
        "ZarrReader": ZarrReader(folder / "samples", output="numpy", **subsampling),
        "zip ZarrReader": ZarrReader(folder / "samples.zip", output="numpy"),
        "web ZarrReader": ZarrReader(f"{url}/samples", sample_names=["0.zarr"], fields=["coords"], output="numpy"),
        "TensorStoreZarrReader": TensorStoreZarrReader(folder / "samples", output="numpy", **subsampling),
        "wrapper": ZarrDataIO(filtered, chunks=(2,)),
        "filters": list(filtered.filters),
        "reference": ZarrReference(".", "/a"),
        "report": convert(folder / "source.nwb", zarr.storage.MemoryStore()),
        "faults": verify(folder / "journal.zarr"),
    }


def zip_folder(folder):
    with zipfile.ZipFile(folder.with_suffix(".zip"), "w") as archive:
        for file in sorted(folder.rglob("*")):
            archive.write(file, file.relative_to(folder))


def reading(thing):
    """What a thing gives, as JSON that holds no location."""
    if isinstance(thing, list):
        return list(map(reading, thing))
    if isinstance(thing, ZarrDataIO):
        return [reading(thing.data), list(thing.io_settings["chunks"])]
    if isinstance(thing, zarr.Array):
        return [type(thing).__name__, str(thing.dtype), list(thing.chunks), _values(thing[...]), sorted(thing.attrs)]
    if isinstance(thing, zarr.Group):
        return [sorted(thing.keys()), _values(thing["lfp/data"][...])]
    if isinstance(thing, zarr.abc.store.Store):
        return _values(zarr.open_array(thing, path=ARRAYS[0], mode="r")[...])
    if isinstance(thing, ZarrReader | NWBWindowReader):
        samples = [{name: _values(values) for name, values in thing[index][0].items()} for index in (0, -1)]
        return [type(thing).__name__, len(thing), samples]
    if hasattr(thing, "outcomes"):
        return [[outcome.status, outcome.nbytes] for outcome in thing.outcomes]
    if hasattr(thing, "problem"):
        return thing.path
    return thing.get_config() if hasattr(thing, "get_config") else dict(thing)


def _values(values):
    return digest(repr(np.asarray(values).tolist()).encode())


def relocated(parcel, changes):
    """A pickle with other locations and inode numbers. It still names the same modules, and holds the same state."""
    operations = list(pickletools.genops(parcel))
    ends = [*(position for _, _, position in operations[1:]), len(parcel)]
    parts = []
    for (operation, value, start), end in zip(operations, ends, strict=True):
        new = changes.get(value, value) if operation.name in ("BININT", "LONG1") else value
        for old, text in changes.items() if isinstance(value, str) else ():
            new = new.replace(old, text) if isinstance(old, str) else new
        if new is not value and isinstance(new, str):
            parts.append(pickle.BINUNICODE + struct.pack("<I", len(new.encode())) + new.encode())
        elif new is not value:
            parts.append(pickle.LONG1 + b"\x10" + new.to_bytes(16, "little"))
        elif operation.name != "FRAME":  # which is optional, and holds a length
            parts.append(parcel[start:end])
    return b"".join(parts)


def whereabouts(folder, url):
    """Stand-ins that are the same everywhere, and what each stands for here."""
    files = sorted(path for path in folder.rglob("*") if path.name == "zarr.json" or path.parent == folder)
    files = [path for path in files if path.name not in ("pinned.json", "pickles")]
    inodes = {2**62 + number: path.stat().st_ino for number, path in enumerate(files)}
    return {"/PINNED": str(folder), "http://pinned.invalid": url, **inodes}
