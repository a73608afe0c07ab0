"""The public names, their arguments, and the commands' flags, as lines of text."""

import inspect
from importlib import import_module

from hdmf.utils import get_docval

from hdmf_zarr.cli.program import build_parser

MODULES = (
    *("", ".backend", ".backend_zarrv2", ".nwb", ".nwb_zarrv2", ".utils", ".zarr_utils"),
    *(".errors", ".example", ".samples", ".conversion", ".verification", ".indexing", ".cli"),
)
#: Private by their names, but other tools read them.
RELIED_ON = ("_file", "_ZarrIO__file", "_ZarrIO__mode")


def surface():
    """A release may add lines, and never takes one away."""
    return sorted({*(line for name in MODULES for line in _module(f"hdmf_zarr{name}")), *_commands()})


def _module(name):
    module = import_module(name)
    own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == name and key[0] != "_"]
    for key in getattr(module, "__all__", own):
        yield from _member(f"{name}.{key}", getattr(module, key))


def _member(name, value):
    yield f"{name} = {value!r}" if isinstance(value, str | int) and "__version__" not in name else name
    if inspect.isclass(value):
        ours = [base for base in value.__mro__ if _is_ours(base)]
        bases = [base for base in value.__mro__[1:] if not _is_ours(base) or issubclass(base, BaseException)]
        yield from (f"{name} is a {base.__name__}" for base in bases if base.__name__ != "Generic")
        for key in {key for base in ours for key in vars(base)}:
            if key[0] != "_" or key in RELIED_ON or (key.endswith("__") and inspect.isfunction(getattr(value, key, 0))):
                yield from _member(f"{name}.{key}", getattr(value, key))
    elif inspect.isroutine(value) and _is_ours(value):
        yield from _arguments(name, value)


def _is_ours(value):
    return (getattr(value, "__module__", None) or "").startswith("hdmf_zarr")


def _arguments(name, function):
    if documented := get_docval(function):
        for position, item in enumerate(documented):
            yield f"{name} takes {position}: {item['name']}" + (f" = {item['default']!r}" if "default" in item else "")
    elif not name.endswith("__") or name.endswith("__init__"):
        for position, item in enumerate(inspect.signature(function).parameters.values()):
            place = "keyword" if item.kind is item.KEYWORD_ONLY else position
            yield (line := f"{name} takes {place}: {item.name}")  # gaining a default breaks no caller
            if item.default is not item.empty:
                yield f"{line} = {item.default!r}"


def _commands():
    for name, command in build_parser()._actions[-1].choices.items():
        for position, action in enumerate(command._actions):
            for flag in action.option_strings or [f"{position}: {action.metavar}"]:
                yield f"hdmf-zarr {name} {flag} = {action.default!r}"
                yield from (f"hdmf-zarr {name} {flag} {choice}" for choice in action.choices or ())
