import multiprocessing
import warnings

import numpy as np
import pytest

from hdmf_zarr.samples import TensorStoreZarrReader, ZarrReader, pad_collate
from tests.samples.groups import assert_cloud, window, window_start, write_group

pytestmark = pytest.mark.filterwarnings("ignore:.*(multi-threaded|This DataLoader will create)")


def test_a_sample_is_a_tensordict(torch, reader_class, tmp_path):
    from tensordict import TensorDict

    write_group(
        tmp_path / "a.zarr", {"m/x": np.arange(3, dtype=">u2"), "s": 2.0}, {"f": 0.5, "i": 3, "b": True, "t": ""}
    )
    default = torch.ones(2, dtype=torch.int16)
    reader = reader_class(tmp_path, default_values={"d": default, "n": np.ones(1), "p": 0.5})
    reader[0][0]["d"].zero_()
    fields, metadata = reader[torch.tensor(0)]
    assert isinstance(fields, TensorDict) and fields.batch_size == () and metadata["t"] == ""
    assert {name: (tensor.tolist(), tensor.dtype) for name, tensor in fields.items()} == {
        "m/x": ([0, 1, 2], torch.float32),
        "s": (2, torch.float32),
        "f": (0.5, torch.float32),
        "i": (3, torch.int64),
        "b": (True, torch.bool),
        "d": ([1, 1], torch.int16),
        "n": ([1], torch.float64),
        "p": (0.5, torch.float32),
    }
    assert default.tolist() == [1, 1]
    assert reader_class(tmp_path, dtype=None)[0][0]["m/x"].dtype == torch.uint16
    assert reader_class(tmp_path, dtype=torch.float16)[0][0]["m/x"].dtype == torch.float16
    as_array = reader_class(tmp_path, output="numpy", default_values={"d": default})[0][0]["d"]
    assert isinstance(as_array, np.ndarray) and as_array.dtype == np.int16


def test_pinning_without_cuda_warns_once(torch, clouds, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        samples = list(ZarrReader(clouds, pin_memory=True))
    assert [(str(item.message), item.filename) for item in caught] == [
        ("pin_memory has no effect, because CUDA is not available", __file__)
    ]
    assert_cloud(samples[2][0], 2)


def test_every_tensor_is_pinned_where_there_is_cuda(torch, clouds, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: torch.full_like(tensor, -1))
    fields = ZarrReader(clouds, pin_memory=True, default_values={"d": 1.0})[0][0]
    assert [bool((tensor == -1).all()) for tensor in fields.values()] == [True] * 5


def windows_by_sample(loader):
    found = {}
    for batch, metadata in loader:
        for row, index in enumerate(metadata["index"].tolist()):
            fields = {name: tensor[row] for name, tensor in batch.items()}
            assert_cloud(fields, index, 15)
            assert metadata["solver"][row] == f"run {index}"
            found[index] = window_start(fields)
    return found


@pytest.mark.parametrize(("method", "workers"), [(None, 0), ("fork", 1), ("fork", 3), ("spawn", 1)])
def test_a_data_loader_gives_the_seeded_windows_of_each_epoch(torch, clouds, method, workers):
    pytest.importorskip("tensorstore")
    if method and method not in multiprocessing.get_all_start_methods():
        pytest.skip(f"there is no {method} here")
    reader = TensorStoreZarrReader(clouds, coordinated_subsampling=window(), seed=3)
    loader = torch.utils.data.DataLoader(
        reader, 2, shuffle=True, num_workers=workers, multiprocessing_context=method, persistent_workers=workers > 0
    )
    epochs = []
    for epoch in range(2):
        reader.set_epoch(epoch)
        epochs.append({metadata["index"]: window_start(fields) for fields, metadata in reader})
        assert windows_by_sample(loader) == epochs[-1]
    assert epochs[0] != epochs[1]


def test_padded_batches_of_tensors(torch, tmp_path):
    write_group(tmp_path / "a.zarr", {"x": [1.0]}, {"case": 1})
    write_group(tmp_path / "b.zarr", {"x": [2.0, 3.0]}, {"case": 2})
    batch, metadata = next(iter(torch.utils.data.DataLoader(ZarrReader(tmp_path), 2, collate_fn=pad_collate)))
    np.testing.assert_array_equal(batch["x"], [[1, np.nan], [2, 3]])
    assert (batch.batch_size, batch["case"].tolist(), metadata[1]["source_filename"]) == ((2,), [1, 2], "b.zarr")
