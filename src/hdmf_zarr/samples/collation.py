"""Stacking samples whose fields differ in length."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hdmf_zarr.samples.reader import Sample


def pad_collate(batch: Sequence[Sample]) -> tuple[Any, list[dict[str, Any]]]:
    """A ``collate_fn`` that stacks each field, padded at the end of every axis to the largest in the batch.

    Floats are padded with NaN and other types with zero. Each field that has axes gets a ``"<name>/mask"`` of its
    shape, which is false for the padding and for nothing else. The metadata comes as a list, and each entry has its
    fields' own ``shapes``.
    """
    if not batch:
        raise ValueError("there are no samples to stack")
    samples, metadata = [dict(fields.items()) for fields, _ in batch], [notes for _, notes in batch]
    for sample, notes in zip(samples, metadata, strict=True):
        if odd := sorted(sample.keys() ^ samples[0].keys()):
            sources = f"{metadata[0].get('source_file')} and {notes.get('source_file')}"
            raise ValueError(f"cannot stack samples of {sources}: only one of them has {odd}")
    stacked = {name: _stack(name, [sample[name] for sample in samples]) for name in samples[0]}
    for name in samples[0]:
        if stacked[name].ndim > 1 and f"{name}/mask" not in stacked:
            stacked[f"{name}/mask"] = _mask(stacked[name], [sample[name].shape for sample in samples])
    shapes = ({name: tuple(field.shape) for name, field in sample.items()} for sample in samples)
    metadata = [notes | {"shapes": own} for notes, own in zip(metadata, shapes, strict=True)]
    if isinstance(batch[0][0], dict):
        return stacked, metadata
    from tensordict import TensorDict

    return TensorDict(stacked, batch_size=[len(batch)], device="cpu"), metadata


def _mask(stacked: Any, shapes: list[tuple[int, ...]]) -> Any:
    mask = np.zeros(stacked.shape, bool)
    for row, shape in enumerate(shapes):
        corner: Any = (row, *map(slice, shape))
        mask[corner] = True
    if isinstance(stacked, np.ndarray):
        return mask
    import torch

    return torch.from_numpy(mask)


def _stack(name: str, items: list[Any]) -> Any:
    first = items[0]
    if len(kinds := {f"{item.ndim}-d {item.dtype}" for item in items}) > 1:
        raise ValueError(f"cannot stack {name!r}, which comes as {' and as '.join(sorted(kinds))}")
    shape = (len(items), *map(max, zip(*(item.shape for item in items), strict=True)))
    if isinstance(first, np.ndarray):
        stacked = np.full(shape, np.nan if first.dtype.kind == "f" else 0, first.dtype)
    else:
        stacked = first.new_full(shape, np.nan if first.is_floating_point() else 0)
    for row, item in enumerate(items):
        corner: Any = (row, *map(slice, item.shape))
        stacked[corner] = item
    return stacked
