"""The choices that hold for every file of a conversion."""

from dataclasses import dataclass, field

from hdmf_zarr.plan.execution import Executor
from hdmf_zarr.plan.options import LayoutOptions
from hdmf_zarr.storage.access import Access


@dataclass(frozen=True)
class Settings:
    layout: LayoutOptions = field(default_factory=LayoutOptions)
    access: Access = field(default_factory=Access)
    overwrite: bool = False
    resume: bool = False
    jobs: int | None = None
    #: Refuse a source that hdmf did not write.
    requires_schema: bool = False
    #: ``zarr`` or ``hdf5``. ``None`` goes by the source and the name of the destination.
    to: str | None = None
    #: Runs the tasks of a plan, if not this process's threads.
    executor: Executor | None = None
