"""The errors and warnings of this package. Each error is also the built-in that callers expect."""


class HdmfZarrError(Exception):
    """Base of every error that this package raises on purpose."""


class NotFoundError(HdmfZarrError, FileNotFoundError, ValueError):
    """There is no store or source at the location."""


class DestinationError(HdmfZarrError, FileExistsError, ValueError):
    """The destination holds something that must not be replaced."""


class InvalidStoreError(HdmfZarrError, ValueError):
    """The location is not a store, or its metadata is malformed or past a limit."""


class IncompleteStoreError(InvalidStoreError):
    """A write to the store was interrupted."""


class SourceError(HdmfZarrError, ValueError):
    """The source of a conversion cannot be read."""


class UnsupportedDataError(HdmfZarrError, ValueError, TypeError):
    """A name or value cannot be stored without changing it."""


class ReadOnlyError(HdmfZarrError, ValueError):
    """The store is closed, or was not opened for writing."""


class DamagedChunkError(HdmfZarrError, OSError):
    """A chunk is missing, truncated or fails its checksum."""


class StoreLockedError(HdmfZarrError, OSError):
    """Another writer has the store open."""


class StoreChangedError(HdmfZarrError, OSError):
    """What is being read was replaced after it was opened."""


class StorageError(HdmfZarrError, OSError):
    """The storage service refused or failed a request."""


class ForbiddenLocationError(HdmfZarrError, PermissionError):
    """A remote store or index names a place that the caller has not allowed it to reach."""


class UnsafePickleCodecError(HdmfZarrError, ValueError):
    """A pickle in a Zarr v2 store names something that is not plain data."""


class IncompleteConversionError(HdmfZarrError, RuntimeError):
    """A conversion would lose entries, so nothing was written."""


class RuleError(HdmfZarrError, ValueError):
    """A rule of a conversion is malformed, matches nothing, or would leave out what something else needs."""


class VerificationError(HdmfZarrError, ValueError):
    """A conversion does not equal its source."""


class HdmfZarrWarning(UserWarning):
    """Base of this package's warnings."""


class CompatibilityWarning(HdmfZarrWarning):
    """The store is right, but another reader may refuse it."""
