"""The choices that hold for every file of a conversion."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from hdmf_zarr.places.access import Access
from hdmf_zarr.plan.cluster import Cluster
from hdmf_zarr.plan.executors import Executor
from hdmf_zarr.plan.options import LayoutOptions
from hdmf_zarr.plan.rules import Rule
from hdmf_zarr.verification.comparison import Spread


@dataclass(frozen=True)
class Membership:
    """Where one file stands in its batch."""

    #: The batch's two folders, and the file's name in the first.
    source: str
    destination: str
    name: str
    #: What becomes of the other files of the batch that this one leads to.
    destinations: Mapping[str, str] = field(default_factory=dict)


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
    #: They come before ``layout``.
    rules: tuple[Rule, ...] = ()
    dry_run: bool = False
    verify: bool = False
    batch: Membership | None = None
    #: Runs the tasks of a plan, if not this process's threads.
    executor: Executor | None = None
    #: Makes one call, with the arguments given, where the executor runs.
    delegate: Callable[..., Any] | None = None
    #: Shares out the comparing of values in the same way.
    spread: Spread | None = None

    def on(self, cluster: Cluster | None) -> "Settings":
        """The same settings, with the bulk of the work sent to a cluster if there is one."""
        if cluster is None:
            return self
        spread = cluster.map if self.verify else None
        return replace(self, executor=cluster.executor(self.jobs), delegate=cluster.run, spread=spread)

    def alone(self) -> "Settings":
        """For a worker that does it all."""
        return replace(self, executor=None, delegate=None, spread=None)

    @property
    def shaping(self) -> list[object]:
        """All that has a bearing on what is written."""
        return [self.layout, *self.rules]
