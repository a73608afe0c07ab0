"""The ``hdmf-zarr`` command. Each subcommand imports what it needs only when it runs, so that help is instant."""

from hdmf_zarr.cli.program import main

__all__ = ["main"]
