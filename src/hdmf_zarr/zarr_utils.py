"""The arrays that resolve references, under the names that programs import."""

from hdmf_zarr.builders.references import (
    AbstractZarrReferenceDataset,
    AbstractZarrTableDataset,
    BuilderResolverMixin,
    BuilderZarrReferenceDataset,
    BuilderZarrTableDataset,
    ContainerResolverMixin,
    ContainerZarrReferenceDataset,
    ContainerZarrTableDataset,
    DatasetOfReferences,
    ZarrDataset,
    is_reference_dtype,
)

__all__ = [
    "AbstractZarrReferenceDataset",
    "AbstractZarrTableDataset",
    "BuilderResolverMixin",
    "BuilderZarrReferenceDataset",
    "BuilderZarrTableDataset",
    "ContainerResolverMixin",
    "ContainerZarrReferenceDataset",
    "ContainerZarrTableDataset",
    "DatasetOfReferences",
    "ZarrDataset",
    "is_reference_dtype",
]
