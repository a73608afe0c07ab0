"""LINDI files written as plain JSON."""

import json

import numpy as np

from hdmf_zarr import ZarrIO

GROUP = {"zarr_format": 2}


def zarray(shape, chunks=None, dtype="<i2", **fields):
    filters = [{"id": "json2"}] if dtype == "|O" else None
    usual = {"fill_value": 0, "order": "C", "compressor": None, "filters": filters, "zarr_format": 2}
    return usual | {"shape": shape, "chunks": chunks or shape, "dtype": dtype} | fields


def reference(path, object_id=None):
    return {"_REFERENCE": {"source": ".", "path": path, "object_id": object_id, "source_object_id": None}}


def lindi(folder, refs, encoding="utf-8", **fields):
    (folder / "data.bin").write_bytes(np.arange(100, dtype="<i2").tobytes())
    (folder / "a.lindi.json").write_text(json.dumps({"refs": {".zgroup": GROUP} | refs} | fields), encoding)
    return folder / "a.lindi.json"


def root_of(index, **options):
    with ZarrIO(index, "r", **options) as io:
        return io.read_builder()
