"""Batches of a table on a terminal, in a Parquet file and in a CSV file."""

import csv
import itertools
import json
import os
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any

import pyarrow as pa

from hdmf_zarr.errors import DestinationError
from hdmf_zarr.places.atomic_file import atomic_file, taken_error
from hdmf_zarr.places.locations import canonical
from hdmf_zarr.places.urls import is_url
from hdmf_zarr.query.arrow import TEXT_TYPE, text_array
from hdmf_zarr.runtime.display import printable

Batches = Iterable[pa.RecordBatch]

_TERMINAL_ROWS = 30
_SHOWN_ITEMS = 3
_ALIGNED_ROWS = 1000
_MAX_PADDING = 120
# A spreadsheet runs such a cell as a formula. The apostrophe is here so that removing one always gives the text back.
_FORMULA = re.compile(r"[\t\r\n']|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")


def column_names(text: str) -> list[str]:
    """From names with commas between them. One that holds a comma is in double quotes."""
    return [
        name.strip() for row in csv.reader(text.splitlines(), skipinitialspace=True) for name in row if name.strip()
    ]


def rows_to_show() -> int | None:
    """How many are worth reading where the user has not said: on a terminal one more than fit, to know of more."""
    return _TERMINAL_ROWS + 1 if sys.stdout.isatty() else None


def show(schema: pa.Schema, batches: Batches, *, is_cut: bool) -> None:
    rows = ([_shown(column[row]) for column in batch.columns] for batch in batches for row in range(batch.num_rows))
    head = [list(map(printable, schema.names)), *itertools.islice(rows, _TERMINAL_ROWS if is_cut else _ALIGNED_ROWS)]
    widths = [min(_MAX_PADDING, max(map(len, column))) for column in zip(*head, strict=True)]
    for row in head if is_cut else itertools.chain(head, rows):
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    if is_cut and next(rows, None):
        print(f"... and more; --limit shows more than {_TERMINAL_ROWS} rows, and --output writes them all")


def _shown(value: pa.Scalar) -> str:
    if not value.is_valid:
        return "null"
    if isinstance(value, pa.ListScalar):
        more = [f"... {len(value)} in all"] if len(value) > _SHOWN_ITEMS else []
        return f"[{', '.join([*map(_shown, value.values[:_SHOWN_ITEMS]), *more])}]"
    if isinstance(value, pa.StructScalar):
        return "{" + ", ".join(f"{printable(name)}: {_shown(field)}" for name, field in value.items()) + "}"
    return f"{value.as_py():.7g}" if pa.types.is_float32(value.type) else printable(str(value.as_py()))


def writer_for(output: str, *, overwrite: bool) -> Callable[[pa.Schema, Batches], None]:
    """It refuses a bad name now, before the files are read. What it writes appears whole or not at all."""
    if is_url(location := canonical(output)):
        raise DestinationError(f"cannot write {location}: a table is written to a local file")
    if (write := {".parquet": _write_parquet, ".csv": _write_csv}.get(os.path.splitext(output)[1].lower())) is None:
        raise DestinationError(f"cannot write {output}: its name must end in .parquet or .csv")
    if os.path.isdir(location):
        raise DestinationError(f"cannot write {output}: it is a folder")
    if os.path.exists(location) and not overwrite:
        raise taken_error(output)

    def write_whole(schema: pa.Schema, batches: Batches) -> None:
        with atomic_file(location, overwrite=overwrite) as draft:
            write(draft, schema, batches)

    return write_whole


def _write_parquet(path: str, schema: pa.Schema, batches: Batches) -> None:
    from pyarrow.parquet import ParquetWriter

    with ParquetWriter(path, schema, compression="zstd") as writer:
        for batch in batches:
            writer.write_batch(batch)


def _write_csv(path: str, schema: pa.Schema, batches: Batches) -> None:
    from pyarrow.csv import CSVWriter

    flat = pa.schema([(_inert(field.name), TEXT_TYPE if _needs_json(field.type) else field.type) for field in schema])
    with CSVWriter(path, flat) as writer:
        for batch in batches:
            writer.write_batch(pa.RecordBatch.from_arrays(list(map(_csv_column, batch.columns)), schema=flat))


def _needs_json(type: pa.DataType) -> bool:
    return bool(pa.types.is_nested(type) or pa.types.is_large_binary(type))


def _csv_column(column: pa.Array) -> pa.Array:
    if column.type == TEXT_TYPE:
        return text_array([text and _inert(text) for text in column.to_pylist()])
    if not _needs_json(column.type):
        return column
    cells = (cell.as_py() for cell in column)
    return text_array(
        [None if cell is None else json.dumps(cell, ensure_ascii=False, default=_plain) for cell in cells]
    )


def _plain(value: Any) -> str:
    return value.hex() if isinstance(value, bytes) else str(value)


def _inert(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text
