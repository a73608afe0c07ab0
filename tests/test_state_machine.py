"""Random writes, edits, flushes, refusals, exports and reopenings of a store or an amendment, against a model."""

import copy
import shutil
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest
import zarr
from hdmf.build import DatasetBuilder, GroupBuilder
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from hdmf_zarr import ZarrDataIO, ZarrIO, verify
from hdmf_zarr.edit.modes import open_amendment
from hdmf_zarr.errors import HdmfZarrError, HdmfZarrWarning, StoreChangedError
from hdmf_zarr.formats.opening import open_snapshot
from hdmf_zarr.places.access import Access
from hdmf_zarr.places.opening import open_place

LAYOUTS = [{}, {"chunks": (2, 2)}, {"chunks": (1, 3), "shards": (4, 3)}, {"chunks": (3, 1), "shards": (6, 2)}]
picks, lengths = st.integers(0, 50), st.integers(0, 9)
has_arrays = precondition(lambda self: self.model)


def content_of(root):
    return {name: (array[...].tolist(), array.attrs.get("note")) for name, array in root.arrays()}


class OneStore(RuleBasedStateMachine):
    """``model`` is what the open IO has to show, and ``saved`` what the store has."""

    @initialize(amends=st.booleans(), layout=st.sampled_from(LAYOUTS))
    def create(self, amends, layout):
        self.folder, self.amends = Path(tempfile.mkdtemp()), amends
        self.path, self.count, self.readers = str(self.folder / "store.zarr"), 0, []
        self.model, self.notes = {"array0": self.fresh((5, 3)).astype("i2")} if amends else {}, {}
        #: The arrays in which an old value has changed, for each commit so far and for the next.
        self.changed = []
        datasets = [DatasetBuilder(name, ZarrDataIO(values.copy(), **layout)) for name, values in self.model.items()]
        with ZarrIO(self.folder / "base.zarr" if amends else self.path, "w") as io:
            io.write_builder(GroupBuilder("root", datasets=datasets))
        if amends:
            open_amendment(open_place(self.path), open_snapshot(self.folder / "base.zarr", Access()), Access()).close()
        self.note_commit()
        self.open()

    def teardown(self):
        if hasattr(self, "io"):
            self.close()
            shutil.rmtree(self.folder)

    def open(self):
        self.io = ZarrIO(self.path, "r+")
        self.root = self.io.read_builder()

    def close(self):
        self.io.close()
        self.note_commit()
        assert verify(self.path) == []
        with ZarrIO(self.path, "r") as io:
            store = io._file.store if self.amends else self.path
            assert content_of(zarr.open_group(store, mode="r")) == self.expected()

    def note_commit(self):
        self.saved = copy.deepcopy((self.model, self.notes))
        self.changed.append(set())

    def roll_back(self):
        self.model, self.notes = copy.deepcopy(self.saved)
        self.changed[-1] = set()
        self.open()

    def expected(self):
        return {name: (values.tolist(), self.notes.get(name)) for name, values in self.model.items()}

    def fresh(self, shape):
        """Values that have not been anywhere yet."""
        start, self.count = self.count + 1, self.count + int(np.prod(shape))
        return np.arange(start, self.count + 1).reshape(shape)

    def pick(self, number):
        name = sorted(self.model)[number % len(self.model)]
        return name, self.io._file[name]

    @precondition(lambda self: len(self.model) < 3)
    @rule(rows=lengths, layout=st.sampled_from(LAYOUTS))
    def write_array(self, rows, layout):
        name, values = f"array{len(self.model)}", self.fresh((rows, 3)).astype("i2")
        self.root.set_dataset(DatasetBuilder(name, ZarrDataIO(values.copy(), **layout)))
        self.model[name] = values
        self.write()

    @rule(consolidates=st.booleans())
    def write(self, consolidates=True):
        self.io.write_builder(self.root, consolidate_metadata=consolidates)
        self.note_commit()

    @rule()
    def flush(self):
        self.io.flush()
        self.note_commit()

    @has_arrays
    @rule(number=picks, rows=lengths, offset=st.sampled_from([0, 0, 100_000, 0.5]))
    def append(self, number, rows, offset):
        name, array = self.pick(number)
        values = self.fresh((rows, array.shape[1])) + offset
        array.append(values)
        self.model[name] = np.concatenate([self.model[name], values]) if values.size or rows else self.model[name]

    @has_arrays
    @rule(number=picks, start=lengths, stop=lengths, step=st.integers(1, 3), column=st.none() | picks)
    def assign(self, number, start, stop, step, column):
        name, array = self.pick(number)
        key = slice(start, stop + 1, step), slice(None) if column is None else column % array.shape[1]
        array[key] = self.model[name][key] = self.fresh(self.model[name][key].shape)
        self.changed[-1].add(name)

    @has_arrays
    @rule(number=picks, rows=lengths, columns=st.integers(1, 4))
    def resize(self, number, rows, columns):
        name, array = self.pick(number)
        old, self.model[name] = self.model[name], np.zeros((rows, columns), self.model[name].dtype)
        self.model[name][: len(old), : old.shape[1]] = old[:rows, :columns]
        array.resize((rows, columns))
        if rows < len(old) or columns < old.shape[1]:
            self.changed[-1].add(name)

    @has_arrays
    @rule(number=picks)
    def set_attribute(self, number):
        name, array = self.pick(number)
        array.attrs["note"] = self.notes[name] = int(self.fresh(()))

    @has_arrays
    @rule(number=picks)
    def refused_edits(self, number):
        array = self.pick(number)[1]
        with pytest.raises(HdmfZarrError):
            array.resize((2**62, 4))
        if len(array):  # an empty one takes the shape of its first rows
            with pytest.raises(HdmfZarrError):
                array.append(np.ones((1, 7)))

    @rule(is_repeated=st.booleans())
    def refused_write(self, is_repeated):
        """Unsaved edits are saved by the next write that succeeds. Without one, their loss is reported."""
        self.root.set_dataset(DatasetBuilder("zarr.json", [1]))
        with pytest.raises(HdmfZarrError):
            self.io.write_builder(self.root)
        del self.root.datasets["zarr.json"], self.root.obj_type["zarr.json"]
        if is_repeated:
            return self.write()
        with warnings.catch_warnings(record=True, action="always", category=HdmfZarrWarning) as caught:
            self.io.close()
        before = self.expected()
        self.roll_back()
        assert caught or before == self.expected()

    @rule()
    def abandon(self):
        with pytest.raises(InterruptedError), self.io:
            raise InterruptedError
        self.roll_back()

    @rule()
    def reopen(self):
        self.close()
        self.open()

    @rule()
    def export(self):
        with ZarrIO(str(self.folder / "export.zarr"), "w") as io:
            io.export(self.io)
        assert content_of(zarr.open_group(self.folder / "export.zarr", mode="r")) == self.expected()

    @rule()
    def open_reader(self):
        self.readers.append((ZarrIO(self.path, "r"), self.saved[0], len(self.changed) - 1))

    @precondition(lambda self: self.readers)
    @rule(number=picks)
    def use_reader(self, number):
        io, saved, commits = self.readers.pop(number % len(self.readers))
        with io:
            for name, values in saved.items():
                try:
                    assert io._file[name][...].tolist() == values.tolist()
                except StoreChangedError:
                    assert any(name in names for names in self.changed[commits:-1])

    @precondition(lambda self: self.readers)
    @rule()
    def refresh_reader(self):
        io, saved, _ = self.readers[0]
        held = {name: io._file[name] for name in saved}
        io.refresh()
        assert all(array[...].tolist() == self.saved[0][name].tolist() for name, array in held.items())
        self.readers[0] = io, self.saved[0], len(self.changed) - 1

    @rule()
    def read_own_changes(self):
        assert content_of(self.io._file) == self.expected()

    @invariant()
    def the_store_has_what_was_saved(self):
        with ZarrIO(self.path, "r") as io:
            assert {name: io._file[name][...].tolist() for name in self.saved[0]} == {
                name: values.tolist() for name, values in self.saved[0].items()
            }


TestOneStore = pytest.mark.timeout(3600)(OneStore.TestCase)
TestOneStore.settings = settings(stateful_step_count=30, max_examples=settings().max_examples // 5)
