"""``dimension_names``, chosen so that within a group one name has one length."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from hdmf_zarr.model import paths
from hdmf_zarr.model.array_metadata import Document
from hdmf_zarr.model.attributes import DIMENSION_LABELS
from hdmf_zarr.model.documents import is_group


def rename_dimensions(documents: Mapping[str, Document], groups: Iterable[str]) -> dict[str, Document]:
    """New documents for the arrays in these groups whose dimension names must change."""
    members: dict[str, dict[str, Document]] = defaultdict(dict)
    wanted = set(groups)
    for path, document in documents.items():
        parent, name = paths.split(path)
        if parent in wanted and not is_group(document):
            members[parent][name] = document
    return {
        paths.join(parent, name): arrays[name] | {"dimension_names": names}
        for parent, arrays in members.items()
        for name, names in _name_dimensions(arrays).items()
        if names and arrays[name].get("dimension_names") != names
    }


def _name_dimensions(arrays: Mapping[str, Document]) -> dict[str, list[str]]:
    # xarray also refuses a dimension that shares its name with a scalar.
    lengths: dict[str, int | None] = {name: None for name, document in arrays.items() if not document["shape"]}
    chosen: dict[str, list[str]] = {}
    for array, document in sorted(arrays.items()):
        chosen[array] = names = []
        for axis, (label, length) in enumerate(zip(_labels(array, document), document["shape"], strict=True)):
            # A ragged column does not grow in step with its table, whoever appends to it.
            name = (
                f"{array}_{label}"
                if axis == 0 and f"{array}_index" in arrays and not label.startswith(array)
                else label
            )
            while name in names or lengths.setdefault(name, length) != length:
                name = f"{array}_{name}"
            names.append(name)
    return chosen


def _labels(array: str, document: Document) -> list[str]:
    for labels in document["attributes"].get(DIMENSION_LABELS), document.get("dimension_names"):
        if (
            isinstance(labels, list)
            and len(labels) == len(document["shape"])
            and all(isinstance(x, str) and x for x in labels)
        ):
            return labels
    return [f"{array}_dim{axis}" for axis in range(len(document["shape"]))]
