"""Sample groups written by zarr-python, whose values tell their sample and their row."""

import numpy as np
import zarr
from numpy.testing import assert_array_equal

ROWS, CHUNK_ROWS = 100, 10
TARGETS = ["coords", "mesh/areas"]


def window(n_points=15, targets=TARGETS):
    return {"n_points": n_points, "target_keys": targets}


def cloud(number):
    rows = np.arange(ROWS) + 1000 * number
    return {
        "coords": rows[:, None] + np.array([0, 0.25, 0.5]),
        "mesh/areas": rows.astype("i4"),
        "params": np.arange(4, dtype="f4") + number,
    }


def write_group(path, arrays, attributes=None, zarr_format=3, **layout):
    group = zarr.open_group(path, mode="w", attributes=attributes, zarr_format=zarr_format)
    for name, values in arrays.items():
        values = np.asarray(values)
        chunks = (CHUNK_ROWS, *values.shape[1:])[: values.ndim]
        group.create_array(name, data=values, **{"chunks": chunks} | layout)
    return group


def window_start(fields):
    return int(fields["mesh/areas"][0]) % 1000


def assert_cloud(fields, number, n_points=ROWS):
    start = window_start(fields)
    for name, values in cloud(number).items():
        expected = values[start : start + n_points] if name in TARGETS else values
        assert_array_equal(np.asarray(fields[name]), expected.astype("f4"), strict=True)
    assert len(fields["coords"]) == n_points
    assert fields["speed"] == 30.5 + number


def chunks_among(keys):
    return [key for key in keys if key[-1].isdigit()]
