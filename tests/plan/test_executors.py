import pytest

from hdmf_zarr.places.folder import Folder
from hdmf_zarr.plan.executors import run_plan, threads
from tests.plan.plans import VALUES, small_plan
from tests.support.files import snapshot


def test_every_object_gets_one_receipt_and_progress_reaches_the_total(tmp_path):
    plan, seen = small_plan(), []
    receipts = run_plan(plan, Folder(str(tmp_path)), threads(2), lambda *call: seen.append(call))
    assert sorted(receipt.key for receipt in receipts) == sorted(job.key(coords) for job, coords in plan.objects())
    assert {key: size for key, size, _ in receipts} == {key: len(data) for key, data in snapshot(tmp_path).items()}
    assert (seen[0], seen[-1]) == ((0, VALUES.nbytes), (VALUES.nbytes, VALUES.nbytes))


@pytest.mark.parametrize("shard_bytes", [0, 2000])
def test_resuming_redoes_only_what_is_missing_cut_or_rotten(tmp_path, shard_bytes):
    plan, stage, redone = small_plan(shard_bytes), Folder(str(tmp_path)), []
    receipts, whole = run_plan(plan, stage, threads()), snapshot(tmp_path)
    missing, cut, rotten, _, *_ = sorted(whole)
    (tmp_path / missing).unlink()
    (tmp_path / cut).write_bytes(whole[cut][:-1])
    (tmp_path / rotten).write_bytes(bytes([whole[rotten][0] ^ 1]) + whole[rotten][1:])

    def noting(objects, *arguments):
        redone.extend(job.key(coords) for job, coords in objects)
        return threads()(objects, *arguments)

    assert sorted(run_plan(plan, stage, noting, resume=True)) == sorted(receipts)
    assert (redone, snapshot(tmp_path)) == ([missing, cut, rotten], whole)


def test_a_failed_write_is_raised(tmp_path, monkeypatch):
    def full(*arguments):
        raise OSError("the disk is full")

    monkeypatch.setattr(Folder, "write", full)
    with pytest.raises(OSError, match="full"):
        run_plan(small_plan(), Folder(str(tmp_path)), threads(2))
