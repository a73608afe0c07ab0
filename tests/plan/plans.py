"""A plan for one array of several chunks."""

import numpy as np

from hdmf_zarr.model.nodes import ArrayNode, GroupNode, MemorySource
from hdmf_zarr.plan.options import LayoutOptions
from hdmf_zarr.plan.planner import Changes, plan_changes

VALUES = np.arange(1000)


def small_plan(shard_bytes=0):
    node = ArrayNode(VALUES.shape, VALUES.dtype, MemorySource(VALUES))
    options = LayoutOptions(chunk_bytes=1000, shard_bytes=shard_bytes)
    return plan_changes(Changes({"/": GroupNode(), "/data": node}), "/store", options=options)
