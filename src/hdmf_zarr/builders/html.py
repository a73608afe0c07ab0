"""An array as a table for notebooks. Every value is escaped."""

from html import escape
from typing import Any

import numpy as np
import zarr
from hdmf.query import HDMFDataset

from hdmf_zarr.runtime.display import format_size

_MAX_SHOWN_VALUES = 128
_MAX_SHOWN_CHARACTERS = 4000
_ROW = '<tr><th style="text-align: left">{}</th><td style="text-align: left">{}</td></tr>'


def array_html(dataset: Any) -> str:
    array = dataset.dataset if isinstance(dataset, HDMFDataset) else dataset
    if isinstance(array, zarr.Array):
        title, facts = "Zarr Array", _zarr_facts(array)
    else:
        title = "Array Read from ZarrIO (not a Zarr Array)"
        facts = {"Data type": getattr(array, "dtype", None), "Shape": getattr(array, "shape", None)}
    rows = "".join(
        _ROW.format(name, escape(str(value), quote=False)) for name, value in facts.items() if value is not None
    )
    table = f'{title}<br><table class="data-info"><tbody>{rows}</tbody></table>'
    is_small = getattr(array, "size", _MAX_SHOWN_VALUES + 1) <= _MAX_SHOWN_VALUES
    return f"{table}<br>{escape(_values(array))}" if is_small else table


def _zarr_facts(array: Any) -> dict[str, Any]:
    metadata = array.metadata
    return {
        "Type": "Array",
        "Zarr format": metadata.zarr_format,
        "Data type": array.dtype,
        "Stored as": getattr(metadata, "data_type", None),
        "Fill value": array.fill_value,
        "Shape": array.shape,
        "Shard shape": array.shards,
        "Chunk shape": array.chunks,
        "Order": array.order,
        "Read-only": array.read_only,
        "Filters": array.filters,
        "Serializer": array.serializer,
        "Compressors": array.compressors,
        "No. bytes": f"{array.nbytes} ({format_size(array.nbytes)})",
    }


def _values(array: Any) -> str:
    try:
        text = str(np.asarray(array))
    except (OSError, ValueError) as error:  # hdmf would print the error without escaping it
        text = f"unreadable: {error}"
    return text if len(text) <= _MAX_SHOWN_CHARACTERS else text[:_MAX_SHOWN_CHARACTERS] + " ..."
