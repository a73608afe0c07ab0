"""The names to which LINDI gives a meaning."""

SCALAR = "_SCALAR"
SOFT_LINK = "_SOFT_LINK"
COMPOUND_DTYPE = "_COMPOUND_DTYPE"
EXTERNAL_ARRAY = "_EXTERNAL_ARRAY_LINK"
MARKS = frozenset({SCALAR, SOFT_LINK, COMPOUND_DTYPE, EXTERNAL_ARRAY})

REFERENCE_FIELD = "<REFERENCE>"
BASE64 = "base64:"
#: LINDI reads these as floats wherever they stand in an attribute.
NON_FINITE = ("NaN", "Infinity", "-Infinity")
#: Our own top-level key, which other readers ignore: the stamps of the sources, and the types that JSON loses.
NOTES = "hdmf_zarr"
NOTES_VERSION = 1
#: Notes that an array has its chunks too, beside a link that only LINDI itself needs.
LISTED = "listed"
