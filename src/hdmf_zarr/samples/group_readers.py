"""Readers of a folder that holds one Zarr group per sample."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hdmf_zarr.errors import InvalidStoreError, StoreChangedError
from hdmf_zarr.places.disk_cache import CacheLike, with_cache
from hdmf_zarr.places.locations import join_location
from hdmf_zarr.places.opening import PlaceLike, open_place
from hdmf_zarr.places.place import Place
from hdmf_zarr.runtime.forks import PerProcess
from hdmf_zarr.runtime.lru import Lru
from hdmf_zarr.runtime.threads import Pending, parallel_map
from hdmf_zarr.samples.arguments import name_list, whole_number
from hdmf_zarr.samples.direct_engine import DirectEngine, Limits, OpenField
from hdmf_zarr.samples.folder import find_samples, named_samples
from hdmf_zarr.samples.group import SampleGroup
from hdmf_zarr.samples.output import Output, as_type, copy_of, may_wrap
from hdmf_zarr.samples.physicsnemo import PhysicsNemoReader, refuse_domain_parallel
from hdmf_zarr.samples.reader import Reader, Sample, source_metadata
from hdmf_zarr.samples.subsampling import Subsampling
from hdmf_zarr.samples.tensorstore_engine import TensorStoreEngine, can_use_tensorstore, import_tensorstore

_SAMPLES_SEARCHED_FOR_REPR = 64
_REOPENINGS = 8


@dataclass
class _OpenSample:
    group: SampleGroup
    metadata: dict[str, Any]
    field_names: list[str]
    #: With the largest chunks first, so that the longest job does not start last.
    fields: list[OpenField]
    #: Fields that are read as they are stored, because the type that they are handed out in may not hold them.
    narrowed: dict[str, np.dtype]
    targets: frozenset[str] = frozenset()
    window_starts: int = 1


@dataclass
class _Resources:
    folder: Place
    engine: DirectEngine
    samples: Lru[_OpenSample]


class ZarrReader(Reader, PhysicsNemoReader):
    """Reads one sample from each Zarr group, v2 or v3, in a folder. ``reader[i]`` is ``(fields, metadata)``.

    :param path: The folder: a path, a URL or a zarr ``Store``.
    :param fields: The arrays to read, by their paths in the group. By default, all that each sample has.
    :param default_values: Values to add, as copies, under the names that a sample does not supply.
    :param group_pattern: A glob pattern for the groups, which are sorted by name.
    :param cache_bytes_limit: The size of the cache of decoded chunks, in each process. By default the readers share
        an eighth of the memory, divided among the ranks and a loader's workers.
    :param data_copy_concurrency: The most threads that decode. No more run than there are cores.
    :param file_io_concurrency: The most reads that are under way at once.
    :param pin_memory: Pin the tensors, where there is CUDA.
    :param include_index_in_metadata: Give each sample's position as ``index``.
    :param coordinated_subsampling: ``{"n_points": n, "target_keys": [...]}`` reads the same random run of ``n``
        rows from each target.
    :param domain_parallel: Must be ``None``. It is here for PhysicsNeMo's configurations.
    :param device_mesh: The same.
    :param output: ``"torch"`` for a ``TensorDict``, or ``"numpy"`` for a dict of arrays.
    :param dtype: The type of the arrays. ``None`` keeps the stored types.
    :param seed: Makes each window depend only on the seed, the epoch and the sample's name.
    :param sample_names: The groups to read, in this order, in place of those that match the pattern.
    :param storage_options: Options for a URL, such as credentials.
    :param cache: A folder, or a ``DiskCache``, that keeps what is fetched from a URL.
    :param max_open_samples: How many samples keep their handles open.
    :param read_ahead: How many samples an iteration reads in advance.
    """

    def __init__(
        self,
        path: PlaceLike,
        *,
        fields: Iterable[str] | None = None,
        default_values: Mapping[str, Any] | None = None,
        group_pattern: str = "*.zarr",
        cache_bytes_limit: int | None = None,
        data_copy_concurrency: int = 72,
        file_io_concurrency: int = 72,
        pin_memory: bool = False,
        include_index_in_metadata: bool = True,
        coordinated_subsampling: Mapping[str, Any] | None = None,
        domain_parallel: None = None,
        device_mesh: None = None,
        output: Literal["torch", "numpy"] = "torch",
        dtype: Any = "float32",
        seed: int | None = None,
        sample_names: Iterable[str] | None = None,
        storage_options: dict[str, Any] | None = None,
        cache: CacheLike | None = None,
        max_open_samples: int = 256,
        read_ahead: int = 4,
    ) -> None:
        refuse_domain_parallel(domain_parallel, device_mesh)
        self._check_installation()
        storage_options = with_cache(storage_options, cache)
        folder = open_place(path, storage_options)
        self.path = Path(folder.location) if folder.traits.is_local else str(folder.location)
        self.group_pattern, self.pin_memory = group_pattern, pin_memory
        # Each process opens a URL or a zip file for itself.
        self._place = path if isinstance(path, str | os.PathLike) and not folder.traits.is_local else folder
        self._storage_options = storage_options
        if sample_names is None:
            self._names = find_samples(folder, group_pattern)
        else:
            self._names = named_samples(folder, name_list("sample_names", sample_names))
        super().__init__(Output(output, dtype, pin_memory), include_index_in_metadata, read_ahead)
        self._wanted = None if fields is None else name_list("fields", fields)
        self._all_arrays: list[str] | None = None
        self.default_values = {
            name: self._output.default(name, value) for name, value in (default_values or {}).items()
        }
        seed = None if seed is None else whole_number("seed", seed, 0)
        self._subsampling = None if coordinated_subsampling is None else Subsampling(coordinated_subsampling, seed)
        self._max_open_samples = whole_number("max_open_samples", max_open_samples, 0)
        self._limits = Limits(
            None if cache_bytes_limit is None else whole_number("cache_bytes_limit", cache_bytes_limit, 0),
            whole_number("data_copy_concurrency", data_copy_concurrency, 1),
            whole_number("file_io_concurrency", file_io_concurrency, 1),
            len(self._names),
            self._max_open_samples,
        )
        self._resources: PerProcess[_Resources] = PerProcess()

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        if self._wanted is None and self._all_arrays is None and len(self) > _SAMPLES_SEARCHED_FOR_REPR:
            fields = f"{self._arrays_in(self._names[:_SAMPLES_SEARCHED_FOR_REPR])} in the first samples"
        else:
            fields = str(self.fields)
        window = f", subsampling={self._subsampling.n_points} points" if self._subsampling else ""
        return f"{type(self).__name__}(path={self.path}, len={len(self)}, fields={fields}{window})"

    @property
    def fields(self) -> list[str]:
        """The fields asked for. Otherwise the arrays of all samples, sorted, which takes one look at each sample."""
        if self._wanted is not None:
            return list(self._wanted)
        if self._all_arrays is None:
            self._all_arrays = self._arrays_in(self._names)
        return list(self._all_arrays)

    @property
    def field_names(self) -> list[str]:
        """The same as ``fields``, under PhysicsNeMo's name."""
        return self.fields

    @property
    def sample_names(self) -> list[str]:
        """The path of each sample's group within the folder."""
        return list(self._names)

    def set_epoch(self, epoch: int) -> None:
        """Move a seeded reader, and a loader's workers with it, to the windows of another epoch."""
        epoch = whole_number("epoch", epoch, 0)
        if self._subsampling:
            self._subsampling.set_epoch(epoch)

    def set_generator(self, generator: Any) -> None:
        """Take the ``seed`` from a ``torch.Generator``, as PhysicsNeMo's loader asks. Nothing is drawn from it."""
        if self._subsampling:
            self._subsampling.set_seed(generator.initial_seed())

    def close(self) -> None:
        """Let go of open handles, cached chunks and threads. A later read opens what it needs again."""
        self._resources.forget()

    def _check_installation(self) -> None:
        pass

    def _engine_for(self, folder: Place) -> DirectEngine:
        return DirectEngine(folder, self._limits)

    def _acquire(self) -> _Resources:
        folder = open_place(self._place, self._storage_options)
        return _Resources(folder, self._engine_for(folder), Lru(self._max_open_samples))

    def _arrays_in(self, names: list[str]) -> list[str]:
        folder = self._resources.get(self._acquire).folder
        found: set[str] = set()

        def add(name: str) -> None:
            with suppress(InvalidStoreError):  # a damaged sample is reported when it is read
                found.update(SampleGroup(folder.below(name)).array_names())

        parallel_map(add, names, folder.traits.jobs)
        return sorted(found)

    def _start(self, index: int) -> Pending[Sample]:
        resources, name = self._resources.get(self._acquire), self._names[index]
        draw = self._subsampling.draw(name) if self._subsampling else 0
        if resources.folder.traits.is_remote:
            # Opening takes round trips, which the samples of a batch are not to make one after another.
            return resources.engine.workers.start(lambda: self._start_reads(resources, name, draw)())
        return self._start_reads(resources, name, draw)

    def _start_reads(self, resources: _Resources, name: str, draw: int, tries: int = _REOPENINGS) -> Pending[Sample]:
        sample = resources.samples.get(name)
        if sample is None or (sample.group.keeps_to_its_revision and not sample.group.is_current()):
            sample = resources.samples.put(name, self._open(resources, name))
        group, pending = sample.group, self._read(resources.engine, sample, draw)
        if group.keeps_to_its_revision:
            return pending

        def finish() -> Sample:
            # Asked last, this also shows that no chunk was read by the document of an array that it has replaced.
            try:
                result = pending()
                if group.is_current():
                    return result
            except Exception:
                if group.is_current():
                    raise
            resources.samples.drop(name)
            if not tries:
                raise StoreChangedError(f"{group.location} keeps changing while it is read")
            return self._start_reads(resources, name, draw, tries - 1)()

        return finish

    def _read(self, engine: DirectEngine, sample: _OpenSample, draw: int) -> Pending[Sample]:
        rows = self._subsampling.window(draw, sample.window_starts) if self._subsampling else None
        arrays = engine.start([(item, rows if item.field.name in sample.targets else None) for item in sample.fields])

        def finish() -> Sample:
            fields: dict[str, Any] = dict.fromkeys(sample.field_names)
            for key, values in sample.group.numbers.items():
                if key not in fields:
                    fields[key] = self._output.constant(values[rows] if key in sample.targets else values)
            for key, value in self.default_values.items():
                if key not in fields:
                    fields[key] = copy_of(value)
            metadata = {key: value if type(value) is str else deepcopy(value) for key, value in sample.metadata.items()}
            for item, values in zip(sample.fields, arrays(), strict=True):
                fields[item.field.name] = values
            for name, dtype in sample.narrowed.items():
                fields[name] = as_type(fields[name], dtype, f"{name!r} in {sample.group.location}")
            return fields, metadata

        return finish

    def _open(self, resources: _Resources, name: str) -> _OpenSample:
        group = SampleGroup(resources.folder.below(name))
        wanted = group.array_names() if self._wanted is None else self._wanted
        found = group.fields(wanted)
        supplied = {*found, *group.numbers, *group.notes, *self.default_values}
        if missing := [key for key in wanted if key not in supplied]:
            raise KeyError(f"{group.location} has no field {', '.join(map(repr, missing))}; {_contents(group)}")
        dtypes = {
            key: self._output.dtype_for(field.dtype, f"{key!r} in {group.location}") for key, field in found.items()
        }
        narrowed = {key: dtype for key, dtype in dtypes.items() if may_wrap(found[key].dtype, dtype)}
        fields = [
            OpenField(field, np.dtype(field.dtype.name) if field.name in narrowed else dtypes[field.name])
            for field in sorted(found.values(), key=lambda field: -field.chunk_bytes)
        ]
        location = join_location(resources.folder.location, name)
        sample = _OpenSample(group, group.notes | source_metadata(location), list(found), fields, narrowed)
        if self._subsampling:
            shapes = {key: values.shape for key, values in group.numbers.items()}
            shapes |= {key: field.shape for key, field in found.items()}
            sample.targets, sample.window_starts = self._subsampling.targets_among(shapes, group.location)
        return sample


class TensorStoreZarrReader(ZarrReader):
    """A :class:`ZarrReader`, with the same arguments and samples, that reads through one TensorStore context.

    A forked worker, where TensorStore would abort, reads as ``ZarrReader`` does. So does a reader of a URL.
    """

    def _check_installation(self) -> None:
        import_tensorstore()

    def _engine_for(self, folder: Place) -> DirectEngine:
        return TensorStoreEngine(folder, self._limits) if can_use_tensorstore(folder) else super()._engine_for(folder)


def _contents(group: SampleGroup) -> str:
    attributes = f"the attributes {sorted({*group.numbers, *group.notes})}"
    try:
        return f"it has the arrays {group.array_names()} and {attributes}"
    except InvalidStoreError:
        return f"it has {attributes}, and its arrays cannot be listed"
