"""An array as a table for notebooks."""

from html import escape
from typing import Any

import numpy as np
import zarr
from hdmf.utils import get_basic_array_info

from hdmf_zarr.model.display import format_size

_MAX_SHOWN_BYTES = 1024
_ROW = '<tr><th style="text-align: left">{}</th><td style="text-align: left">{}</td></tr>'


def array_html(dataset: Any) -> str:
    array = getattr(dataset, "array", dataset)
    is_zarr = isinstance(array, zarr.Array)
    title = "Zarr Dataset" if is_zarr else "NumPy array" if isinstance(array, np.ndarray) else type(array).__name__
    if is_zarr:
        facts = {"Data type": array.dtype, "Shape": array.shape, "Array size": format_size(array.nbytes)}
        facts |= {"Chunk shape": array.chunks, **({"Shard shape": array.shards} if array.shards else {})}
        facts["Compression"] = ", ".join(type(codec).__name__ for codec in array.compressors) or None
    else:
        facts = get_basic_array_info(array) if hasattr(array, "dtype") and hasattr(array, "shape") else {}
    rows = "".join(_ROW.format(escape(name), escape(str(value))) for name, value in facts.items())
    table = f'{escape(title)}<br><table class="data-info"><tbody>{rows}</tbody></table>'
    is_small = getattr(array, "nbytes", _MAX_SHOWN_BYTES) < _MAX_SHOWN_BYTES
    return f"{table}<br>{escape(str(np.asarray(array)))}" if is_small else table
