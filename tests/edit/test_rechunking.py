import numpy as np
import pytest

from hdmf_zarr.edit.rechunking import chunks_to_grow_in, layout_for_flushes
from hdmf_zarr.model.nodes import ArrayNode, Layout, MemorySource
from hdmf_zarr.plan.layout import plan_layout
from hdmf_zarr.plan.options import LayoutOptions


def planned(shape, **layout):
    values = np.zeros(shape, "i2")
    return plan_layout(ArrayNode(shape, values.dtype, MemorySource(values), layout=Layout(**layout)), LayoutOptions())


def test_a_chunk_that_was_cut_to_fit_grows_but_not_one_that_was_asked_for():
    assert chunks_to_grow_in(planned((3,)), (4,))[0] > 1000
    assert chunks_to_grow_in(planned((3,), chunks=(3,), is_requested=True), (4,)) is None


@pytest.mark.parametrize("step", [30, 2500, 30_000, 30_011])
def test_an_object_holds_about_one_flush(step):
    chunks, sharding = layout_for_flushes(planned((1, 384)), step, was_fitted=False)
    rows = chunks[0] * (sharding.grid[0] if sharding else 1)
    assert step <= rows < 1.01 * step
