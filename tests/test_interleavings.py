"""Two writers and a reader take turns at their storage calls, and a writer may die at any. Nothing may come of that
which some serial order would not give.

A seeded sample of the orders runs by default, and a larger one with ``HYPOTHESIS_PROFILE=thorough``. That also runs all
orders with two changes of turn for two who add rows on a disk without locks.
"""

import copy
import errno
import itertools
import os
import random
import shutil
import threading
import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hdmf.build import DatasetBuilder, GroupBuilder

from hdmf_zarr import ZarrDataIO, ZarrIO, verify
from hdmf_zarr.commit import journal, lock
from hdmf_zarr.edit import modes, open_editors
from hdmf_zarr.errors import StoreChangedError, StoreLockedError
from hdmf_zarr.places.opening import open_place
from hdmf_zarr.runtime.presence import Presence

pytestmark = pytest.mark.timeout(0 if (IS_LONG := os.environ.get("HYPOTHESIS_PROFILE") == "thorough") else 300)
START = {"x": [0, 1, 2], "y": [10, 11, 12, 13]}
CHANGES = ("write", "swap", "remove_drafts", "promote", "delete", "delete_many", "delete_while", "delete_all")
LOOKS = ("read", "list", "children")


class Named(str):
    """A location that brings its own place, for an IO."""


def opened(place, mode):
    name = Named(place.location)
    name.place = place
    return ZarrIO(name, mode)


def write_store(place, content):
    """``x`` is in chunks, and ``y`` in one shard."""
    layouts = {"x": {"chunks": (2,)}, "y": {"chunks": (1,), "shards": (8,)}}
    datasets = [DatasetBuilder(name, ZarrDataIO(np.array(content[name]), **layouts[name])) for name in content]
    with opened(place, "w") as io:
        io.write_builder(GroupBuilder("root", datasets=datasets, attributes={"object_id": str(content)}))


def content_of(place):
    with opened(place, "r") as io:
        return {name: io._file[name][:].tolist() for name in START}


class Rows(list):
    """What the jobs need of an array, for the model."""

    def append(self, values):
        self.extend(values)

    def resize(self, shape):
        del self[shape[0] :]


def add_row(root, mark):
    root["x"].append([mark])
    root["y"].append([mark + len(root["x"])])


def assign_all(root, mark):
    root["x"][0:2], root["y"][0:4] = [mark] * 2, [mark] * 4


def assign_own(root, mark):
    root["x"][mark // 200] = root["y"][mark // 200] = mark


def shrink(root, mark):
    root["x"].resize((2,))
    root["y"][0] = mark


def widen(root, mark):
    root["x"].append([mark + 0.5])


def overwrite(root, mark):
    root.update(x=Rows([mark] * 3), y=Rows([mark] * 4))


PAIRS = [
    (add_row, add_row),
    (assign_all, assign_all),
    (assign_own, assign_own),
    (shrink, add_row),
    (widen, assign_all),
    (overwrite, add_row),
    (overwrite, overwrite),
]


def after(jobs):
    model = {name: Rows(values) for name, values in START.items()}
    for job, mark in jobs:
        job(model, mark)
    return model


class Death(BaseException):
    pass


class Actor:
    """Stands for a process. It has a place of its own, and makes a call that others could notice only on its turn."""

    current = threading.local()

    def __init__(self, place, work):
        self.steps, self.outcome, self.is_dead, self.held = 0, None, False, []
        self._allowed, self._is_waiting, self._turn = 0, False, threading.Condition()
        self.place = place = copy.copy(place)
        place.traits = replace(place.traits, concurrency=None)
        place.read_many = lambda keys: [place.read(key) for key in keys]
        for name in CHANGES + LOOKS:
            setattr(place, name, self._stepped(name, getattr(place, name)))
        self._thread = threading.Thread(target=self._run, args=(work,), daemon=True)
        self._thread.start()
        self.advance(0)

    def _stepped(self, name, method):
        def call(key, *arguments, **options):
            is_staging = name in ("write", "delete") and "/new/" in key
            with self._turn:
                while not (self.is_dead or is_staging or self._allowed):
                    self._is_waiting = True
                    self._turn.notify_all()
                    self._turn.wait()
                if self.is_dead:
                    raise Death
                self._allowed, self.steps = self._allowed - (not is_staging), self.steps + (not is_staging)
            found = method(key, *arguments, **options)
            return iter(list(found)) if name == "list" else found

        return call

    def _run(self, work):
        Actor.current.actor = self
        try:
            outcome = work(self.place)
        except BaseException as error:
            outcome = error
        with self._turn:
            self.outcome = Death() if self.is_dead else outcome
            self._turn.notify_all()

    def advance(self, steps=10**9):
        """Let it make so many calls. With ``None``, kill it."""
        with self._turn:
            self.is_dead |= steps is None and self.outcome is None
            self._allowed, self._is_waiting = steps or 0, False
            self._turn.notify_all()
            assert self._turn.wait_for(lambda: self._is_waiting or self.outcome is not None, 60)
        for let_go in self.held if self.is_dead else ():
            let_go()


def writing(job, mark):
    def work(place):
        if job is overwrite:
            write_store(place, after([(job, mark)]))
        else:
            with opened(place, "r+") as io:
                job(io._file, mark)
        return "saved"

    return work


def check_order(place, pair, turns):
    """Run one order, and give how many calls each actor made."""
    jobs = list(zip(pair, (100, 200), strict=True))
    actors = [Actor(place, work) for work in (*(writing(*job) for job in jobs), content_of)]
    for who, steps in turns:
        actors[who].advance(steps)
    for actor in actors:
        actor.advance()
    open_editors._unsaved.clear()
    *outcomes, seen = (actor.outcome for actor in actors)
    story = f"{[job.__name__ for job in pair]} in turns {turns}: {outcomes}, and the reader got {seen!r}"

    assert all(
        each == "saved" or isinstance(each, Death | StoreChangedError | StoreLockedError) for each in outcomes
    ), story
    assert any(each == "saved" or isinstance(each, Death) for each in outcomes), story
    saved = {job for job, outcome in zip(jobs, outcomes, strict=True) if outcome == "saved"}
    possible = saved | {job for job, outcome in zip(jobs, outcomes, strict=True) if isinstance(outcome, Death)}
    orders = [order for count in range(3) for order in itertools.permutations(possible, count) if saved <= set(order)]
    found = content_of(place)
    orders = [order for order in orders if after(order) == found]
    assert orders, f"{story}; the store has {found}"

    if not (isinstance(seen, StoreChangedError) and set(pair) != {add_row}):
        assert seen in [after(order[:count]) for order in orders for count in range(3)], story
    modes.recover_store(place)
    assert (content_of(place), verify(place)) == (found, []), story
    assert not list(place.list(".hdmf-zarr/")), story
    return [actor.steps for actor in actors]


def orders_with_two_changes_of_turn(steps):
    for first, second in (0, 1), (1, 0), (0, 2), (2, 0):
        for count in range(1, steps[first] + 1):
            if first != 2:
                yield [(first, count), (first, None), (second, 10**9)]
            for others in range(1, steps[second] + 1):
                yield [(first, count), (second, others), (first, 10**9)]


def random_order(chance, steps):
    turns = [(who := chance.randrange(3), chance.randint(1, steps[who] // 2 + 1)) for _ in range(8)]
    for writer in 0, 1:
        if chance.random() < 0.3:
            turns.insert(chance.randint(1, 8), (writer, None))
    return turns


@pytest.fixture(autouse=True)
def actors_as_processes(monkeypatch):
    """An actor does not see the others' editors, and what it holds goes when it dies."""

    def noting(kind, let_go):
        create = kind.__init__

        def init(self, *arguments, **options):
            create(self, *arguments, **options)
            if actor := getattr(Actor.current, "actor", None):
                actor.held.append(getattr(self, let_go))

        monkeypatch.setattr(kind, "__init__", init)

    noting(Presence, "end")
    noting(lock.FolderLock, "forget")
    monkeypatch.setattr("hdmf_zarr.backend.place_for", lambda name, options: name.place)
    monkeypatch.setattr(modes, "writers_of", lambda location: [])
    monkeypatch.setattr(journal, "_PATIENCE_SECONDS", (0, 0))
    with warnings.catch_warnings(action="ignore"):
        yield


@pytest.fixture(params=["disk", "disk without locks", "bucket", "seaweed_bucket"])
def new_store(request, tmp_path, monkeypatch):
    """Gives a function that makes a place with the starting content."""
    write_store(open_place(start := tmp_path / "start"), START)
    numbers = itertools.count()

    def refuse(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    def on_disk():
        with suppress(FileNotFoundError):
            shutil.rmtree(tmp_path / "copy")
        return open_place(shutil.copytree(start, tmp_path / "copy/store"))

    if request.param.endswith("bucket"):
        bucket = request.getfixturevalue(request.param)
        return lambda: open_place(bucket.put(f"{next(numbers)}.zarr", tmp_path / "start"), bucket.direct_options)
    if request.param != "disk":
        monkeypatch.setattr("fcntl.flock", refuse)
    return on_disk


@pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: "-".join(job.__name__ for job in pair))
def test_the_outcome_is_that_of_a_serial_order(new_store, pair, record_property, request):
    chance, place = random.Random(PAIRS.index(pair)), new_store()
    steps = check_order(place, pair, [])
    orders = list(orders_with_two_changes_of_turn(steps))
    count = (100 if IS_LONG else 8) if place.traits.is_local else (5 if IS_LONG else 1)
    orders = (
        orders
        if IS_LONG and "without locks-add_row" in request.node.name
        else chance.sample(orders, min(count, len(orders)))
    )
    orders += [random_order(chance, steps) for _ in range(count)]
    for turns in orders:
        check_order(new_store(), pair, turns)
    record_property("orders", len(orders))
