"""The formats that can be read. Adding one takes a module with ``open_snapshot(probe)``, and a row here."""

from dataclasses import dataclass

HDF5_SUFFIXES = (".nwb", ".h5", ".hdf5")
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
INDEX_SIGNATURE = b"\x89HZI\r\n\x1a\n"


@dataclass(frozen=True)
class Format:
    """How one kind of file becomes a snapshot, and what may be done with it. Callers ask these fields."""

    name: str
    #: Under ``formats``. It is imported on first use. Its ``open_snapshot`` gives ``None`` for another format.
    module: str
    #: It is keys in a place, and not one file.
    is_store: bool = False
    #: Clues that put it first in line: how the name of its file ends, and how the file starts.
    suffixes: tuple[str, ...] = ()
    signatures: tuple[bytes, ...] = ()
    #: It is stored as Zarr v3, so any Zarr reader takes its keys as they are, and can follow a link into it.
    is_zarr3: bool = False
    #: Its snapshot has a Zarr v3 document for each node, and can be edited.
    has_documents: bool = False
    #: It says where the chunks of other files lie.
    is_index: bool = False
    #: It is Zarr, or was made to be read as Zarr, so the IO classes open it.
    reads_as_zarr: bool = True
    #: Its references can lead to other files, and not only its links.
    refers_outside: bool = True


ZARR3 = Format("Zarr v3", "zarr3.snapshot", is_store=True, is_zarr3=True, has_documents=True)
#: It is kept as a Zarr v3 store is, and found when one is looked for.
AMENDMENT = Format("amendment", "zarr3.snapshot", is_store=True, has_documents=True)
ZARR2 = Format("Zarr v2", "zarr2.snapshot", is_store=True)
INDEX = Format(
    "chunk index", "index.snapshot", suffixes=(".idx", ".index"), signatures=(INDEX_SIGNATURE,), is_index=True
)
LINDI = Format("LINDI", "lindi.snapshot", suffixes=(".json", ".tar"), is_index=True)
HDF5 = Format(
    "HDF5",
    "hdf5.snapshot",
    suffixes=HDF5_SUFFIXES,
    signatures=(HDF5_SIGNATURE,),
    reads_as_zarr=False,
    refers_outside=False,
)
#: In the order in which they are tried.
FORMATS = (ZARR3, ZARR2, INDEX, LINDI, HDF5)
