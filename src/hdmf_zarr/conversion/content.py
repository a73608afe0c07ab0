"""What goes into a conversion: the source's tree, with what its links lead to, and less what the rules leave out."""

from contextlib import ExitStack
from dataclasses import dataclass

from hdmf_zarr.conversion.settings import Settings
from hdmf_zarr.edit.exclusion import Within, check_nothing_needs, still_lacking, without
from hdmf_zarr.errors import SourceError
from hdmf_zarr.formats.snapshot import Snapshot
from hdmf_zarr.formats.table import HDF5_SUFFIXES
from hdmf_zarr.model.attributes import SPEC_LOCATION
from hdmf_zarr.model.nodes import Tree, root_of
from hdmf_zarr.model.schema import TYPE_KEYS
from hdmf_zarr.places.locations import has_suffix
from hdmf_zarr.plan.links import check_references, inline_links, leads_outside
from hdmf_zarr.plan.options import LayoutOptions
from hdmf_zarr.plan.rules import Matcher, Rule, apply_rules, outermost

_SCHEMA_MARKS = {"nwb_version", SPEC_LOCATION, *TYPE_KEYS}


@dataclass
class Content:
    #: The file as it was opened, and the nodes to write, which count as read from it.
    opened: Snapshot
    source: Snapshot
    destination: str
    #: The other files that nodes were copied from.
    linked: list[str]
    excluded: list[str]
    #: For the arrays that a rule takes.
    layouts: dict[str, LayoutOptions]
    #: The rules that take something, and those among them that have a say.
    matched: set[Rule]
    decisive: set[Rule]


def goes_to_hdf5(opened: Snapshot, destination: str, settings: Settings) -> bool:
    is_named_hdf5 = opened.format.reads_as_zarr and has_suffix(destination, *HDF5_SUFFIXES)
    return settings.to == "hdf5" or (settings.to is None and is_named_hdf5)


def gather_content(opened: Snapshot, destination: str, settings: Settings, cleanup: ExitStack) -> Content:
    """Linked files stay open until ``cleanup`` ends."""
    if settings.requires_schema:
        _check_schema(opened)
    check_references(opened)
    matched: set[Rule] = set()

    def left_out(tree: Tree) -> set[str]:
        matcher = Matcher(tree)
        found = {rule: matcher.objects(rule) for rule in settings.rules if rule.exclude}
        matched.update(rule for rule, objects in found.items() if objects)
        return {path for objects in found.values() for path in objects}

    # A link that is left out is not followed, or all that its target refers to would come along.
    excluded = left_out(opened.tree)
    is_changed_by_links = any(rule.exclude for rule in settings.rules) and leads_outside(opened.tree)
    if is_changed_by_links:  # a link has the type and the size of its target
        followed, _ = inline_links(opened, cleanup, everything=True, skip=Within(excluded))
        excluded |= left_out(followed) & opened.tree.keys()
    opened.check_whole()
    tree, linked = inline_links(
        opened,
        cleanup,
        everything=goes_to_hdf5(opened, destination, settings),
        skip=Within(excluded) if excluded else (),
        doomed=destination,
        destinations=settings.batch.destinations if settings.batch else None,
    )
    if excluded := excluded | left_out(tree) if is_changed_by_links else excluded:
        whole = opened.with_tree(tree)
        check_nothing_needs(whole, tree := without(whole, excluded))
    ruled = apply_rules(tree, settings.rules, settings.layout)
    source = opened.with_tree(ruled.tree)
    source.may_grow = opened.may_grow and not linked
    return Content(
        opened,
        source,
        destination,
        linked,
        outermost(excluded | still_lacking(opened, tree)),
        ruled.options,
        matched | ruled.matched,
        matched | ruled.decisive,
    )


def _check_schema(source: Snapshot) -> None:
    marks = root_of(source.tree).attributes.keys() & _SCHEMA_MARKS
    if not marks and "/nwb_version" not in source.tree:
        raise SourceError(f"{source.location} is not an NWB file; pass --any-hdf5 to convert it all the same")
