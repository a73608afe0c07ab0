"""Rules as users give them: a TOML file, tables in Python, or patterns to leave out."""

import os
import tomllib
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from numbers import Integral
from typing import Any

from hdmf_zarr.errors import RuleError
from hdmf_zarr.model.sizes import parse_size
from hdmf_zarr.plan.options import LayoutOptions
from hdmf_zarr.plan.rules import WHOLE_AXIS, Rule

#: The path of a TOML file, or what its ``[[rule]]`` tables would hold.
RulesLike = str | os.PathLike[str] | Mapping[str, Any] | Iterable[Mapping[str, Any]]
MAX_FILE_BYTES = 1 << 20
_TABLE = "rule"


def read_rules(rules: RulesLike | None, exclude: str | Iterable[str] | None = None) -> tuple[Rule, ...]:
    origin, tables = "", rules
    if isinstance(rules, str | os.PathLike):
        origin = f" of {os.fsdecode(rules)}"
        tables = _tables_in(_load(rules), os.fsdecode(rules))
    elif isinstance(rules, Mapping):
        tables = _tables_in(rules, "the rules") if _TABLE in rules else [rules]
    found = [_rule(table, f"rule {number}{origin}") for number, table in enumerate(tables or (), start=1)]  # type: ignore[arg-type]
    patterns = [exclude] if isinstance(exclude, str) else exclude or ()
    return (*found, *(_rule({"path": pattern, "exclude": True}, "the exclusion") for pattern in patterns))


def _load(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ValueError("it is over the limit of 1 MiB")
        return tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        cause = error.strerror
    except UnicodeDecodeError:
        cause = "it is not UTF-8 text; save it as that"
    except tomllib.TOMLDecodeError as error:
        cause = f"it is not valid TOML: {error}"
    except (ValueError, RecursionError) as error:
        cause = str(error)
    raise RuleError(f"cannot read the rules in {os.fsdecode(path)}: {cause}")


def _tables_in(document: Mapping[str, Any], origin: str) -> list[Any]:
    for key in document:
        if key != _TABLE:
            raise RuleError(f"unknown key {key!r:.60} in {origin}; each rule starts with a line [[{_TABLE}]]")
    if not (tables := document.get(_TABLE)):
        raise RuleError(f"there is no rule in {origin}; each starts with a line [[{_TABLE}]]")
    return list(tables) if isinstance(tables, list | tuple) else [tables]


def _text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("it must be text, and not empty")
    return value


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("it must be true or false, without quotes")
    return value


def _is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _integer(value: Any) -> int:
    if not _is_integer(value):
        raise ValueError("it must be a whole number")
    return int(value)


def _size(value: Any) -> int:
    is_whole = _is_integer(value) or (isinstance(value, float) and value.is_integer())
    return int(value) if is_whole and value >= 0 else parse_size(str(value))


def _block(value: Any) -> tuple[int, ...]:
    is_listed = isinstance(value, list | tuple) and value
    if not is_listed or not all(_is_integer(length) and (length > 0 or length == WHOLE_AXIS) for length in value):
        raise ValueError(
            "it must list a length for each axis, or -1 for all of one; chunk_size and shard_size take bytes"
        )
    return tuple(map(int, value))


#: For each key: the field of a rule that it sets, and what reads its value.
_CONDITIONS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "path": ("path", _text),
    "type": ("type", _text),
    "min_size": ("min_bytes", _size),
    "max_size": ("max_bytes", _size),
}
_SETTINGS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "compression": ("compression", _text),
    "level": ("level", _integer),
    "chunks": ("chunks", _block),
    "chunk_size": ("chunk_bytes", _size),
    "shards": ("shards", _block),
    "shard_size": ("shard_bytes", _size),
}
_KEYS = _CONDITIONS | _SETTINGS | {"exclude": ("exclude", _flag)}


def _rule(table: Any, label: str) -> Rule:
    if not isinstance(table, Mapping):
        raise RuleError(f"{label} is {table!r:.60}, and not a table of keys and values")
    fields: dict[str, Any] = {}
    for key, value in table.items():
        if key not in _KEYS:
            close = get_close_matches(str(key).lower().removeprefix("neurodata_"), _KEYS, 1)
            advice = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(_KEYS)}"
            raise RuleError(f"{label} has the unknown key {key!r:.60}; {advice}")
        name, read = _KEYS[key]
        try:
            fields[name] = read(value)
        except ValueError as error:
            raise RuleError(f"{label} cannot have {key} = {value!r:.60}: {error}") from None
    conditions = ", ".join(f"{key} = {table[key]!r:.200}" for key in _CONDITIONS if key in table)
    rule = Rule(f"{label} ({conditions})" if conditions else label, **fields)
    try:
        _check(rule, table)
    except ValueError as error:
        raise RuleError(f"{rule.label} cannot be followed: {error}") from None
    return rule


def _check(rule: Rule, table: Mapping[str, Any]) -> None:
    settings = [key for key in _SETTINGS if key in table]
    if rule.exclude and settings:
        raise ValueError(f"what it leaves out can have no {settings[0]}")
    if rule.exclude and not table.keys() & _CONDITIONS:
        raise ValueError(f"it would leave out everything; give it one of {', '.join(_CONDITIONS)}")
    if not rule.exclude and not settings:
        raise ValueError(f"it sets nothing; give it exclude = true, or one of {', '.join(_SETTINGS)}")
    for shape, size in ("chunks", "chunk_size"), ("shards", "shard_size"):
        if shape in table and size in table:
            raise ValueError(f"it has both {shape} and {size}")
    if rule.chunks and rule.shards and len(rule.chunks) != len(rule.shards):
        raise ValueError("its chunks and its shards differ in their number of axes")
    if rule.max_bytes is not None and (rule.min_bytes or 0) > rule.max_bytes:
        raise ValueError("its min_size is above its max_size")
    LayoutOptions(rule.compression or "keep", rule.level, rule.chunk_bytes, rule.shard_bytes)
