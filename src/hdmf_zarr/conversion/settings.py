"""The choices that hold for every file of a conversion."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from hdmf_zarr.places.access import Access
from hdmf_zarr.plan.cluster import Cluster
from hdmf_zarr.plan.executors import Executor
from hdmf_zarr.plan.options import LayoutOptions


@dataclass(frozen=True)
class Settings:
    layout: LayoutOptions = field(default_factory=LayoutOptions)
    access: Access = field(default_factory=Access)
    #: The storage options for the destination. Those for the source are in ``access``.
    destination_options: dict[str, Any] | None = field(default=None, repr=False)
    overwrite: bool = False
    resume: bool = False
    jobs: int | None = None
    #: Refuse a source that hdmf did not write.
    requires_schema: bool = False
    #: ``zarr`` or ``hdf5``. ``None`` goes by the source and the name of the destination.
    to: str | None = None
    #: Runs the tasks of a plan, if not this process's threads.
    executor: Executor | None = None
    #: Makes one call, with the arguments given, where the executor runs.
    delegate: Callable[..., Any] | None = None

    def on(self, cluster: Cluster | None) -> "Settings":
        """The same settings, with the bulk of the work sent to a cluster if there is one."""
        return replace(self, executor=cluster.executor(self.jobs), delegate=cluster.run) if cluster else self
