"""The form in which samples are handed out: NumPy arrays or torch tensors, and their element type."""

import warnings
from typing import Any

import numpy as np

from hdmf_zarr.errors import HdmfZarrWarning, UnsupportedDataError
from hdmf_zarr.runtime.extras import require


class Output:
    def __init__(self, kind: str, dtype: Any, pin_memory: bool) -> None:
        if kind not in ("torch", "numpy"):
            raise ValueError(f"output must be 'torch' or 'numpy', not {kind!r:.80}")
        self.is_torch = kind == "torch"
        self.dtype = None if dtype is None else _number_type(dtype)
        if self.is_torch:
            require("torch", "tensordict", purpose="output as tensors", otherwise="pass output='numpy'")
        self._pins = pin_memory and self.is_torch and _has_cuda()
        if pin_memory and not self._pins:
            cause = "CUDA is not available" if self.is_torch else "only torch tensors can be pinned"
            warnings.warn(f"pin_memory has no effect, because {cause}", HdmfZarrWarning, stacklevel=3)

    def dtype_for(self, stored: np.dtype, what: str) -> np.dtype:
        """The type in which an array of the ``stored`` type is handed out."""
        if self.dtype is None:
            return np.dtype(stored.name)
        if stored.kind == "c" and self.dtype.kind != "c":
            raise UnsupportedDataError(f"{what} is complex, and {self.dtype} would lose half of it; pass dtype=None")
        return self.dtype

    def constant(self, values: np.ndarray) -> np.ndarray:
        """A copy of an attribute. Only floats follow ``dtype``, so that labels and counts stay exact."""
        follows = self.dtype is not None and values.dtype.kind == self.dtype.kind == "f"
        return values.astype(self.dtype if follows else values.dtype.name)

    def default(self, name: str, value: Any) -> Any:
        """A private copy of a default value. An array or a tensor keeps its type."""
        if hasattr(value, "detach"):
            return value.detach().clone() if self.is_torch else value.detach().cpu().numpy().copy()
        values = as_numbers(value)
        if values is None:
            raise TypeError(f"the default value of {name!r} must be numbers, not {value!r:.80}")
        return values.astype(values.dtype.name) if hasattr(value, "dtype") else self.constant(values)

    def package(self, fields: dict[str, Any]) -> Any:
        if not self.is_torch:
            return fields
        import torch
        from tensordict import TensorDict

        tensors = {
            name: torch.from_numpy(value) if isinstance(value, np.ndarray) else value for name, value in fields.items()
        }
        # A worker must not touch CUDA, and what it sends goes through shared memory, which is not pinned.
        if self._pins and torch.utils.data.get_worker_info() is None:
            tensors = {name: tensor.cpu().pin_memory() for name, tensor in tensors.items()}
        return TensorDict(tensors, batch_size=[], device="cpu")


def may_wrap(stored: np.dtype, dtype: np.dtype) -> bool:
    return dtype.kind in "iu" and not np.can_cast(stored, dtype)


def as_type(values: np.ndarray, dtype: np.dtype, what: str) -> np.ndarray:
    """As ``astype``, which would silently wrap what lies outside an integer type's range."""
    if values.size and may_wrap(values.dtype, dtype):
        limits = np.iinfo(dtype)
        for end in values.min().item(), values.max().item():
            if not limits.min - 1 < end < limits.max + 1:
                raise UnsupportedDataError(f"{dtype} cannot hold the value {end} of {what}; pass another dtype")
    return values.astype(dtype, copy=False)


def copy_of(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray) else value.clone()


def as_numbers(value: Any) -> np.ndarray | None:
    """A number or a rectangular list of numbers as an array, and ``None`` for anything else."""
    try:
        values = np.asarray(value)
    except ValueError:
        return None
    return values if values.dtype.kind in "biufc" else None


def _number_type(dtype: Any) -> np.dtype:
    try:
        found = np.dtype(str(dtype).removeprefix("torch.") if type(dtype).__module__ == "torch" else dtype)
    except TypeError:
        found = None
    if found is None or found.kind not in "biufc":
        raise ValueError(f"dtype must be None or a number type that NumPy has, not {dtype!r:.80}")
    return np.dtype(found.name)


def _has_cuda() -> bool:
    import torch

    return bool(torch.cuda.is_available())
