"""LINDI: a Zarr v2 store flattened into one JSON object, whose chunks may be byte ranges of other files."""
