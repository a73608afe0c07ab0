"""``HDMF_ZARR_PHYSICSNEMO_PYTHON`` names a Python with the real PhysicsNeMo. The other tests stand in for it."""

import os
import pickle
import subprocess
import sys
from abc import ABC, abstractmethod
from pathlib import Path
from types import SimpleNamespace

import pytest

import hdmf_zarr
from tests.samples.groups import cloud, window, window_start, write_group
from tests.support.peer import peer_python


@pytest.mark.parametrize("imported", ["first", "last"])
def test_its_datasets_and_its_loader_take_our_readers_for_its_own(tmp_path, imported):
    python = peer_python("HDMF_ZARR_PHYSICSNEMO_PYTHON")
    for number in range(4):
        arrays = {name.removeprefix("mesh/"): values for name, values in cloud(number).items()}
        write_group(tmp_path / f"s{number}.zarr", arrays, {"speed": 30.5 + number, "case": number})
    command = [python, "-P", Path(__file__).with_name("program_for_physicsnemo.py"), tmp_path.resolve(), imported]
    environment = os.environ | {"PYTHONPATH": str(Path(hdmf_zarr.__file__).parents[1])}
    assert subprocess.check_output(command, env=environment, text=True).endswith("4 kinds of reader\n")


def test_a_reader_is_one_of_its_readers_once_it_is_imported(read, reader_class, clouds, monkeypatch):
    class Reader(ABC):
        @abstractmethod
        def _load_sample(self, index): ...

    before = pickle.loads(pickle.dumps(read(clouds)))
    assert not isinstance(before, Reader)
    monkeypatch.setitem(sys.modules, "physicsnemo.datapipes", SimpleNamespace())  # half imported
    assert not isinstance(before, Reader)
    monkeypatch.setitem(sys.modules, "physicsnemo.datapipes", SimpleNamespace(Reader=Reader))
    for reader in before, read(clouds), pickle.loads(pickle.dumps(before)):
        assert isinstance(reader, Reader) and reader.__class__ is reader_class
        assert reader.field_names == ["coords", "mesh/areas", "params"]


def test_it_is_never_imported(clouds, tmp_path):
    (tmp_path / "physicsnemo.py").write_text("raise SystemExit(3)")
    script = (
        "import sys, collections.abc; from hdmf_zarr.samples import ZarrReader; sys.path.insert(0, sys.argv[2]);"
        "reader = ZarrReader(sys.argv[1], output='numpy'); reader[0]; assert isinstance(reader, collections.abc.Sized)"
    )
    subprocess.run([sys.executable, "-c", script, clouds, tmp_path], cwd=tmp_path, check=True)


@pytest.mark.parametrize("seed", [None, 1])
def test_a_generator_gives_the_seed_before_or_after_the_epoch_is_set(read, clouds, seed):
    def starts(reader):
        return [window_start(fields) for fields, _ in reader]

    generator = SimpleNamespace(initial_seed=lambda: 2**64 - 1)
    seeded, early, late = (read(clouds, coordinated_subsampling=window(), seed=n) for n in (2**64 - 1, seed, seed))
    early.set_generator(generator)
    for reader in seeded, early, late:
        reader.set_epoch(3)
    late.set_generator(generator)
    assert starts(seeded) == starts(early) == starts(pickle.loads(pickle.dumps(late)))
    late.set_epoch(4)
    assert starts(late) != starts(seeded)
    read(clouds).set_generator(generator)


def test_domain_parallel_reading_is_refused_and_not_ignored(read, clouds):
    assert read(clouds, domain_parallel=None, device_mesh=None).domain_parallel is None
    for arguments in {"domain_parallel": {}}, {"device_mesh": object()}:
        with pytest.raises(ValueError, match="cannot divide one sample among ranks"):
            read(clouds, **arguments)
