import numpy as np
import pytest

from hdmf_zarr.conversion.sampling import extrapolate

COUNT = 12_000


@pytest.mark.parametrize(
    "sizes",
    [np.arange(COUNT), np.resize([10, 10, 1000], COUNT), np.where(np.arange(COUNT) < COUNT // 5, 900, 30)],
    ids=["rising", "periodic", "mostly blank"],
)
def test_a_few_blocks_tell_the_whole(sizes):
    taken = []
    found = extrapolate(COUNT, lambda block: taken.append(block) or (1, sizes[block]), COUNT, 1)
    assert found.nbytes == pytest.approx(sizes.sum(), rel=0.05)
    assert not found.is_whole
    assert len(set(taken)) == len(taken) <= 400


@pytest.mark.parametrize("count", [1, 2, 30])
def test_a_small_array_is_measured_whole(count):
    found = extrapolate(count, lambda block: (1, 2**block), count, 1)
    assert (found.nbytes, found.is_whole) == (2**count - 1, True)
