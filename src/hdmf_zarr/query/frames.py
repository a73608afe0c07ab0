"""A scan as a polars ``LazyFrame``, which tells it the columns and the rows that a query needs."""

from collections.abc import Iterator
from typing import Any

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source

from hdmf_zarr.query.scan import ROW, RowFilter, Scan


def lazy_frame(scan: Scan) -> pl.LazyFrame:
    def frames(columns: list[str] | None, predicate: pl.Expr | None, limit: int | None, _: Any) -> Iterator[Any]:
        names = scan.schema.names if columns is None else columns
        is_empty = True
        for batch in scan.batches(names or [ROW], None if predicate is None else row_filter(predicate), limit):
            is_empty = False
            yield pl.from_arrow(batch, rechunk=False)
        if is_empty:
            yield empty_frame(scan.schema_of(names))

    return register_io_source(frames, schema=empty_frame(scan.schema).schema)


def empty_frame(schema: pa.Schema) -> pl.DataFrame:
    return pl.DataFrame(pa.Table.from_batches([], schema))


def row_filter(predicate: pl.Expr) -> RowFilter:
    def passing(batch: pa.RecordBatch) -> pa.RecordBatch | None:
        passed = pl.DataFrame(batch).filter(predicate)
        return passed.rechunk().to_arrow().to_batches()[0] if len(passed) else None

    return RowFilter(predicate.meta.root_names(), passing)
