import zlib

import numcodecs
import numpy as np
import pytest

from hdmf_zarr.codecs.chain import Chain, serializer_for
from hdmf_zarr.model.nodes import ArrayNode, MemorySource
from hdmf_zarr.plan.default_codecs import default_compressors, is_mostly_repeats

RANDOM, COUNT = np.random.default_rng(0), 1 << 17
SIGNALS = {
    "spike times": np.cumsum(RANDOM.exponential(0.4, COUNT)),
    "noise": RANDOM.normal(0, 20, COUNT).astype("i2"),
    "counts": RANDOM.poisson(3, COUNT).astype("u1"),
    "regular times": np.arange(COUNT) / 1000,
}


def node(values):
    return ArrayNode(values.shape, values.dtype, MemorySource(values))


@pytest.mark.parametrize("name", SIGNALS)
def test_it_keeps_up_with_shuffled_gzip(name):
    values = SIGNALS[name]
    codecs = [serializer_for(values.dtype), *default_compressors(node(values), values.shape, values.dtype)]
    gzipped = zlib.compress(numcodecs.Shuffle(values.itemsize).encode(values.view("u1")), 4)
    assert len(Chain(codecs, values.dtype, values.shape).encode(values)) <= len(gzipped) / 0.98 + 32


def test_only_regular_values_are_mostly_repeats():
    found = [name for name, values in SIGNALS.items() if is_mostly_repeats(node(values), values.shape, values.dtype)]
    assert found == ["regular times"]
