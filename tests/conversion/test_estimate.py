import h5py
import numpy as np
import pytest

from hdmf_zarr import convert
from hdmf_zarr.cli import main
from hdmf_zarr.errors import DestinationError
from tests.conversion.test_batch import statuses
from tests.support.archive import size_of
from tests.support.files import snapshot
from tests.support.shared_data import data_files


def check_estimate(source, destination, **options):
    (planned,) = convert(source, destination, dry_run=True, **options).outcomes
    assert not destination.exists()
    convert(source, destination, **options)
    assert planned.bytes_after == pytest.approx(size_of(destination), rel=0.1)
    return {array.path: array.action for array in planned.arrays}


@pytest.mark.parametrize(("compression", "action"), [("keep", "copied"), ("lz4", "recoded")])
def test_uneven_and_sparse_arrays_are_estimated_from_samples(compression, action, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (10, 1 << 17), dtype="u1")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        uneven = np.concatenate([np.zeros((400, 1 << 17), "u1"), noise, noise & 3])
        file.create_dataset("uneven", data=uneven, chunks=(1, 1 << 17), compression="gzip", compression_opts=1)
        file.create_dataset("sparse", (200, 1 << 17), "u1", chunks=(1, 1 << 17), compression="gzip")[50:60] = noise[:10]
        file.create_dataset("plain", data=noise, chunks=(1, 1 << 17))
    actions = check_estimate(tmp_path / "a.h5", tmp_path / "a.zarr", compression=compression)
    assert (actions["/uneven"], actions["/plain"]) == (action, "recoded")
    check_estimate(tmp_path / "a.zarr", tmp_path / "back.h5")


@pytest.mark.parametrize("name", ["z.zarr", "z.zip"])
def test_metadata_counts_too(name, session):
    check_estimate(session, session.parent / name, exclude="/acquisition/raw")


@pytest.mark.parametrize("compression", ["keep", "small"])
@pytest.mark.parametrize("signal", data_files("signals/*.npy"))
def test_real_signals(signal, compression, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["data"] = np.load(signal)
    check_estimate(tmp_path / "a.h5", tmp_path / "a.zarr", compression=compression)


def test_a_batch_is_only_looked_at(lab, tmp_path, capsys):
    before = snapshot(tmp_path)
    assert main(["convert", str(lab), str(tmp_path / "out"), "--dry-run", "--verify"]) == 0
    assert snapshot(tmp_path) == before and not (tmp_path / "out").exists()
    lines = capsys.readouterr().out.splitlines()
    (line,) = (line for line in lines if "/acquisition/raw/data" in line)
    assert "recoded" in line and "chunks (" in line
    assert lines[-1].startswith("total: ") and "2 planned" in lines[-1]
    convert(lab, tmp_path / "out")
    assert statuses(convert(lab, tmp_path / "out", dry_run=True)) == ["skipped"] * 2
    with pytest.raises(DestinationError, match="already exists"):
        convert(lab / "a.nwb", tmp_path / "out/a.nwb.zarr", dry_run=True)
