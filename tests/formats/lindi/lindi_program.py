"""Run by LINDI's own interpreter: pickles what it reads of the indexes named, in ``RESULT INDEX...``."""

import pickle
import sys

import h5py
import lindi
import numpy as np


def plain(value, file):
    if isinstance(value, h5py.Reference):
        return ("reference", file[value].name)
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist(), file)
    if isinstance(value, list | tuple):
        return [plain(item, file) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return "nan" if value != value else value


def read(dataset, file):
    if dataset.dtype.names is None:
        return plain(dataset[()] if not dataset.shape else dataset[:], file)
    # LINDI reads a compound by field, and only with one axis.
    return [plain(dataset[name][:], file) for name in dataset.dtype.names] if dataset.ndim == 1 else None


def contents(node, file, path=""):
    found = {f"{path}@{name}": plain(value, file) for name, value in node.attrs.items()}
    if isinstance(node, h5py.Dataset):
        return found | {path: read(node, file)}
    for name in node:
        link = node.get(name, getlink=True)
        is_soft = hasattr(link, "path")
        found |= {f"{path}/{name}": link.path} if is_soft else contents(node[name], file, f"{path}/{name}")
    return found


def open_any(path):
    return lindi.LindiH5pyFile.from_lindi_file(path) if path.endswith(".json") else h5py.File(path)


if __name__ == "__main__":
    with open(sys.argv[1], "wb") as result:
        pickle.dump([contents(file, file) for file in map(open_any, sys.argv[2:])], result)
