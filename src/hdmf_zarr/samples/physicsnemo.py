"""What PhysicsNeMo's datasets ask of a reader. That package is never imported here."""

import sys
from typing import Any


class PhysicsNemoReader:
    """Counts as an instance of PhysicsNeMo's ``Reader``, from whenever that has been imported."""

    #: Every rank reads whole samples.
    domain_parallel = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # ``isinstance`` with an abstract class looks here first. No earlier moment would do without an import hook,
        # because a reader may be made or unpickled before PhysicsNeMo is imported.
        base = getattr(sys.modules.get("physicsnemo.datapipes"), "Reader", None)
        if base is not None:
            base.register(PhysicsNemoReader)
        return type(self)


def refuse_domain_parallel(domain_parallel: Any, device_mesh: Any) -> None:
    if domain_parallel is not None or device_mesh is not None:
        raise ValueError(
            "this reader cannot divide one sample among ranks: leave domain_parallel and device_mesh as None, "
            "or use PhysicsNeMo's own reader for that"
        )
