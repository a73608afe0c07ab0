import json
import pickle

import pytest
import zarr

from hdmf_zarr.places.folder import Folder
from hdmf_zarr.plan.tasks import Receipt, batch, write_object
from tests.plan.plans import VALUES, small_plan
from tests.support.files import snapshot


@pytest.mark.parametrize("shard_bytes", [0, 3000])
def test_tasks_are_safe_to_pickle_reorder_and_repeat(tmp_path, shard_bytes):
    plan, stage = small_plan(shard_bytes), Folder(str(tmp_path))
    tasks = [pickle.loads(pickle.dumps(task.narrowed())) for task in batch(plan.objects(), 0, 1)]
    receipts = {receipt for task in [*reversed(tasks), *tasks] for receipt in task.run(stage)}
    assert sorted(receipt[:2] for receipt in receipts) == sorted(
        (key, len(data)) for key, data in snapshot(tmp_path).items()
    )
    assert len(receipts) == len(tasks) > 1
    (tmp_path / "data/zarr.json").write_text(json.dumps(plan.documents["/data"]))
    assert zarr.open_array(tmp_path / "data")[:].tolist() == VALUES.tolist()


@pytest.mark.parametrize(("max_bytes", "max_objects"), [(2500, 99), (10**9, 3)])
def test_a_batch_ends_at_either_limit_and_loses_no_object(max_bytes, max_objects):
    objects = list(small_plan().objects())
    tasks = list(batch(objects, max_bytes, max_objects))
    assert [len(task.objects) for task in tasks] == [3, 3, 2]
    assert [coords for task in tasks for _, coords in task.objects] == [coords for _, coords in objects]
    assert sum(task.nbytes for task in tasks) == VALUES.nbytes


def test_an_object_without_chunks_is_not_written(tmp_path):
    assert write_object(Folder(str(tmp_path)), "key", None) == Receipt("key", None)
    assert snapshot(tmp_path) == {}
