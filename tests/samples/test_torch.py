import multiprocessing

import numpy as np
import pytest

from hdmf_zarr.samples import TensorStoreZarrReader, ZarrReader, pad_collate
from tests.samples.groups import assert_cloud, window, window_start, write_group

pytestmark = pytest.mark.filterwarnings("ignore:.*(multi-threaded|This DataLoader will create)")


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
