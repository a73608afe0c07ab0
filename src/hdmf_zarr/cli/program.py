"""Parsing the command line, and turning errors and warnings into single lines."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from hdmf_zarr._version import __version__
from hdmf_zarr.cli.commands import COMMANDS
from hdmf_zarr.errors import HdmfZarrError
from hdmf_zarr.runtime.display import printable


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hdmf-zarr", description="Convert, inspect and check NWB files in Zarr.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (add_arguments, run) in COMMANDS.items():
        command = commands.add_parser(name, help=run.__doc__, description=run.__doc__)
        add_arguments(command.add_argument)
        command.set_defaults(run=run)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a console may lack most characters
    options = vars(build_parser().parse_args(arguments))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return int(options.pop("run")(**options))
    except BrokenPipeError:
        # Whoever was reading has seen enough. Python would complain once more when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (HdmfZarrError, OSError, ValueError, ImportError, MemoryError) as error:
        _say("error", str(error) or type(error).__name__)
        return 1
    except KeyboardInterrupt:
        _say("error", "interrupted")
        return 130


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    _say("warning", str(message))


def _say(kind: str, text: str) -> None:
    print(f"hdmf-zarr: {kind}: {printable(text)}", file=sys.stderr)
