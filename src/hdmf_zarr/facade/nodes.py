"""The methods of ``ZarrIO`` that find or write one node at a time."""

import os
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import zarr
from hdmf.build import Builder, DatasetBuilder, GroupBuilder, LinkBuilder
from hdmf.utils import docval

from hdmf_zarr.arrays.attributes import NodeAttributes
from hdmf_zarr.arrays.lazy_group import open_node
from hdmf_zarr.arrays.places import whereabouts_of
from hdmf_zarr.builders import arguments
from hdmf_zarr.builders.arguments import argument
from hdmf_zarr.builders.paths import own_path
from hdmf_zarr.builders.reading import ROOT_NAME
from hdmf_zarr.edit.editor import Session
from hdmf_zarr.errors import NotFoundError
from hdmf_zarr.facade.lifecycle import StoreIO
from hdmf_zarr.formats.links import BrokenLinkError
from hdmf_zarr.formats.zarr3.documents import links_of
from hdmf_zarr.model import paths
from hdmf_zarr.model.references import Reference
from hdmf_zarr.places.locations import absolute_reference

_NODE = (zarr.Group, zarr.Array)
_PARENT = argument("parent", zarr.Group, "the group to write into")


class NodeIO(StoreIO):
    # From nodes to builders

    @docval(argument("zarr_obj", _NODE, "a group or array that has been read"))
    def get_builder(self, **kwargs: Any) -> Builder:
        """The builder of a node that has been read."""
        location, path = whereabouts_of(kwargs["zarr_obj"])
        builder = (
            self._stored_builders.builder_at(path) if location == self.abspath else self._reader.known(location, path)
        )
        if builder is None:
            raise ValueError(f"{path} has not been built")
        return builder

    @docval(argument("zarr_obj", _NODE, "a group or array that has been read"))
    def get_container(self, **kwargs: Any) -> Any:
        """The container of a node that has been read."""
        return self.manager.construct(self.get_builder(kwargs["zarr_obj"]))

    def resolve_ref(self, zarr_ref: Any) -> tuple[str, Any]:
        """The name and the node that a reference, given as a dict, as JSON or as a path, leads to."""
        if isinstance(zarr_ref, np.ndarray):
            zarr_ref = zarr_ref.item()
        if isinstance(zarr_ref, str):
            reference = Reference.from_element(zarr_ref)
        else:
            reference = Reference.from_json({**zarr_ref, "path": zarr_ref.get("path") or paths.ROOT})
        try:
            session, path = self._resolver.follow(reference, self._resolver.home)
        except BrokenLinkError as error:
            location = absolute_reference(reference, self.abspath).source if reference.is_external else self.abspath
            raise ValueError(f"Found bad link to object {reference.path} in file {location}") from error
        return paths.split(path)[1] or ROOT_NAME, open_node(session, path)

    def _follow(self, reference: Reference, origin: str | None) -> Any:
        session, path = self._resolver.follow(reference, self._resolver.session_at(origin))
        if session is not self._resolver.home or self._stored_builders.builder_at(path) is None:
            self._reader.read(session, path)
        return open_node(session, path)

    def _element_of(self, target: Any) -> str | None:
        return self._writer.element_of(target, self.manager)

    @staticmethod
    def get_zarr_parent_path(zarr_object: Any) -> str:
        """The absolute path, inside its store, of a node's parent."""
        return paths.split(paths.normalize(zarr_object.path))[0]

    # From builders to nodes

    def get_written(self, builder: Builder, check_on_disk: bool = False) -> bool:
        """Whether this IO has written or read the builder."""
        is_known = self._stored_builders.entry(builder) is not None
        return is_known and (not check_on_disk or self.get_builder_exists_on_disk(builder))

    @docval(argument("builder", Builder, "the builder"))
    def get_builder_exists_on_disk(self, **kwargs: Any) -> bool:
        """Whether the store has a node at the builder's path."""
        path, documents = self._path_of(kwargs["builder"]), self._resolver.home.documents
        parent, name = paths.split(path)
        return path in documents or (parent in documents and name in links_of(documents[parent]))

    @docval(argument("builder", Builder, "the builder"), argument("filepath", str, "the store, if not this one", None))
    def get_builder_disk_path(self, **kwargs: Any) -> str:
        """The folder that the builder has, or would have."""
        return os.path.join(kwargs["filepath"] or self.abspath, self._path_of(kwargs["builder"])[1:])

    def _path_of(self, builder: Builder) -> str:
        entry = self._stored_builders.entry(builder)
        return entry.path if entry else own_path(builder)

    # Writing. What these write is saved by the next ``write`` or by ``close``.

    @docval(_PARENT, argument("builder", GroupBuilder, "the group"), *arguments.WRITING, arguments.EXPORT_SOURCE)
    def write_group(self, **kwargs: Any) -> Any:
        """Write a group and all below it, and give the zarr group."""
        return self._write_part(kwargs)

    @docval(
        _PARENT,
        argument("builder", DatasetBuilder, "the dataset"),
        *arguments.WRITING,
        argument("force_data", None, "data to write in place of the builder's", None),
        arguments.EXPORT_SOURCE,
    )
    def write_dataset(self, **kwargs: Any) -> Any:
        """Write a dataset, and give the array, or ``None`` if it became a link or was written before."""
        return None if self.get_written(kwargs["builder"]) else self._write_part(kwargs)

    @docval(_PARENT, argument("builder", LinkBuilder, "the link"), arguments.EXPORT_SOURCE)
    def write_link(self, **kwargs: Any) -> None:
        """Write a soft or external link."""
        self._write_part({"link_data": True, "exhaust_dci": True} | kwargs)

    @docval(argument("obj", _NODE, "the group or array"), argument("attributes", dict, "what to set"))
    def write_attributes(self, **kwargs: Any) -> None:
        """Set attributes of a node. Builders and containers among them become references."""
        node, values = kwargs["obj"], dict(kwargs["attributes"])
        values |= {name: tuple(value) for name, value in values.items() if isinstance(value, set)}
        with self._writing_to(node) as (io, session, path):
            io._writer.set_attributes(path, values, self.manager)
            if isinstance(node.attrs, NodeAttributes):
                node.attrs.tuples.update(values)
            else:
                node.metadata.attributes.update(session.documents[path]["attributes"])

    def _write_part(self, kwargs: dict[str, Any]) -> Any:
        builder = kwargs["builder"]
        options = {name: kwargs[name] for name in ("link_data", "export_source", "force_data") if name in kwargs}
        with self._writing_to(kwargs["parent"]) as (io, session, parent):
            paths.check_name(parent, builder.name)
            path = paths.join(parent, builder.name)
            io._writer.add(builder, path, self.manager, streaming=arguments.streaming_from(kwargs), **options)
            return open_node(session, path) if path in session.documents else None

    @contextmanager
    def _writing_to(self, node: Any) -> Iterator[tuple[StoreIO, Session, str]]:
        """The IO, the session and the path for a node. A node of another store is written there, and saved at once."""
        location, path = whereabouts_of(node)
        with nullcontext(self) if location == self.abspath else self._open_other(node.store) as io:
            if path not in io._opened("write to").documents:
                raise NotFoundError(
                    f"there is no {path} in {location} as it was opened; take nodes from the IO's _file"
                )
            with io._writing() as session:
                yield io, session, path

    @abstractmethod
    def _open_other(self, store: Any) -> StoreIO:
        """Open another store in mode ``r+``."""
