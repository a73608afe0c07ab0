import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hdmf_zarr.errors import HdmfZarrWarning
from hdmf_zarr.samples import ZarrReader
from tests.samples.groups import assert_cloud, cloud, write_group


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


def test_arrays_cannot_be_pinned(clouds):
    with pytest.warns(HdmfZarrWarning, match="only torch tensors"):
        ZarrReader(clouds, output="numpy", pin_memory=True)


def test_defaults_fill_in_as_copies(read, clouds):
    defaults = {"mask": np.ones(3, "i2"), "mach": 0.5, "params": [9], "speed": 0.0}
    reader = read(clouds, fields=["mask", "params"], default_values=defaults)
    reader[0][0]["mask"][:] = 7
    fields = reader[1][0]
    assert_array_equal(fields["mask"], np.ones(3, "i2"), strict=True)
    assert_array_equal(defaults["mask"], 1)
    assert_array_equal(fields["mach"], np.float32(0.5), strict=True)
    assert_array_equal(fields["params"], cloud(1)["params"])
    assert fields["speed"] == 31.5


@pytest.mark.parametrize("values", [[0, 128], [-129, 0], [1.0, np.nan], [1.0, 300.0]])
def test_an_integer_type_never_wraps(read, tmp_path, values):
    write_group(tmp_path / "a.zarr", {"fits": np.array([-128, 127]), "x": np.array(values)})
    assert_array_equal(read(tmp_path, fields=["fits"], dtype="i1")[0][0]["fits"], np.int8([-128, 127]), strict=True)
    with pytest.raises(ValueError, match=r"int8 cannot hold .* of 'x' in .*a\.zarr"):
        read(tmp_path, dtype="i1")[0]
