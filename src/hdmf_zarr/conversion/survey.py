"""What a batch has to know before it writes: which of its files link to which, and whether the rules fit."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field

from hdmf_zarr.conversion.content import gather_content
from hdmf_zarr.conversion.settings import Settings
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.model.nodes import Tree
from hdmf_zarr.places.access import Access
from hdmf_zarr.plan.links import outward_pointers
from hdmf_zarr.plan.rules import Matcher, Rule


def files_named_by(source: str, access: Access) -> set[str]:
    """Where a file's links and references lead. It lists no chunks, so it costs far less than converting."""
    with warnings.catch_warnings(action="ignore"), open_snapshot(source, access) as opened:
        if opened.format.refers_outside:
            return {target.source for _, target in outward_pointers(opened.tree, opened.location)}
        links = (link for path in opened.paths if opened.is_group(path) for link in opened.links(path).values())
        return {link.target.source for link in links if link.target.is_external}


@dataclass
class Survey:
    """Of one file. ``error`` says why it cannot be converted."""

    #: For each other store of the batch that its own will lead to: by the path there, a node that leads to it.
    needs: dict[str, dict[str, str]] = field(default_factory=dict)
    excluded: list[str] = field(default_factory=list)
    #: The paths that go with those, such as the index of a column, and not the groups that are only emptied.
    gone: set[str] = field(default_factory=set)
    matched: set[Rule] = field(default_factory=set)
    decisive: set[Rule] = field(default_factory=set)
    error: str | None = None


def survey(source: str, destination: str, settings: Settings) -> Survey:
    assert settings.batch is not None
    with warnings.catch_warnings(action="ignore"), ExitStack() as cleanup:
        opened = cleanup.enter_context(open_snapshot(source, settings.access))
        try:
            content = gather_content(opened, destination, settings, cleanup)
        except Exception as error:
            matched = set(_matching(settings.rules, opened.tree))
            return Survey(matched=matched, decisive=matched, error=str(error) or repr(error))
        tree, stores = content.source.tree, set(settings.batch.destinations.values())
        found = Survey({}, content.excluded, opened.tree.keys() - tree.keys(), content.matched, content.decisive)
        for holder, target in outward_pointers(tree, opened.location):
            if target.source in stores:
                found.needs.setdefault(target.source, {}).setdefault(target.path, holder)
        return found


def _matching(rules: Iterable[Rule], tree: Tree) -> Iterator[Rule]:
    matcher = Matcher(tree)
    return (rule for rule in rules if (matcher.objects if rule.exclude else matcher.arrays)(rule))


def reachable(start: str, edges: Mapping[str, Iterable[str]]) -> set[str]:
    """All that one or more steps lead to."""
    found: set[str] = set()
    waiting = [start]
    while waiting:
        new = set(edges.get(waiting.pop(), ())) - found
        found |= new
        waiting += new
    return found


def in_waves(needs: Mapping[str, Iterable[str]]) -> Iterator[set[str]]:
    """Each comes after all that it needs, but those that need each other come together."""
    reach = {name: reachable(name, needs) for name in needs}
    waiting = {name: {other for other in reach[name] & reach.keys() if name not in reach[other]} for name in needs}
    while waiting:
        wave = {name for name, others in waiting.items() if not any(other in waiting for other in others)}
        yield wave
        waiting = {name: others for name, others in waiting.items() if name not in wave}
