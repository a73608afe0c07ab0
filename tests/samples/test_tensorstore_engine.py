import subprocess
import sys

import numpy as np
import pytest

from hdmf_zarr.samples import TensorStoreZarrReader
from tests.samples.groups import assert_cloud, chunks_among, write_group


def test_tensorstore_does_the_reading_in_one_context(clouds, keys_read, monkeypatch):
    tensorstore = pytest.importorskip("tensorstore")
    contexts, real_open = [], tensorstore.open

    def counted(spec, **arguments):
        contexts.append(arguments["context"])
        return real_open(spec, **arguments)

    monkeypatch.setattr(tensorstore, "open", counted)
    limits = {"cache_bytes_limit": 12345, "data_copy_concurrency": 1, "file_io_concurrency": 5}
    reader = TensorStoreZarrReader(clouds, output="numpy", **limits)
    assert contexts == []
    for fields, metadata in [*reader, *reader]:
        assert_cloud(fields, metadata["index"])
    assert len(contexts) == 6 * 3 and all(context is contexts[0] for context in contexts)
    settings = [contexts[0][name].to_json() for name in ("cache_pool", "data_copy_concurrency", "file_io_concurrency")]
    assert settings == [{"total_bytes_limit": 12345}, {"limit": 1}, {"limit": 5}]
    assert chunks_among(keys_read) == []


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse some of these names")
@pytest.mark.parametrize("name", ["a\\b", "\udcff", "a b%20#?|é", "a.__lock"], ids=ascii)
def test_any_name_of_a_folder(read, tmp_path, name):
    write_group(tmp_path / "plain/a.zarr", {"x": [1, 2]})
    assert read((tmp_path / "plain").rename(tmp_path / name))[0][0]["x"].tolist() == [1, 2]


FORK = """
import gc, multiprocessing, sys
import tensorstore

def child():
    global reader
    from hdmf_zarr.samples import TensorStoreZarrReader
    reader = reader or TensorStoreZarrReader(sys.argv[1], output="numpy")
    print([int(fields["mesh/areas"][0]) for fields, _ in reader], flush=True)
    reader.close()
    del reader
    gc.collect()

reader = None
{before}
process = multiprocessing.get_context("fork").Process(target=child)
process.start()
process.join()
print(process.exitcode)
"""
OUR_READ = """
from hdmf_zarr.samples import TensorStoreZarrReader
reader = TensorStoreZarrReader(sys.argv[1], output="numpy")
next(under_way := iter(reader))
"""
OTHER_USE = "tensorstore.KvStore.open(f'file://{sys.argv[1]}/').result().read('s0.zarr/zarr.json').result()"


@pytest.mark.skipif(sys.platform != "linux", reason="forking is safe only on Linux")
@pytest.mark.parametrize("before", [OUR_READ, OTHER_USE], ids=["by the reader", "before the reader is imported"])
def test_a_forked_child_reads_after_its_parent_has_used_tensorstore(clouds, before):
    pytest.importorskip("tensorstore")
    command = [sys.executable, "-W", "ignore", "-c", FORK.format(before=before), clouds]
    assert subprocess.check_output(command, text=True, timeout=120) == "[0, 1000, 2000, 3000, 4000, 5000]\n0\n"


def test_readers_share_the_default_pool_and_keep_many_small_arrays_out_of_it(tmp_path, monkeypatch):
    tensorstore = pytest.importorskip("tensorstore")
    for name in "ab":
        write_group(tmp_path / f"{name}.zarr", {"large": np.ones((10, 1000)), "small": np.ones((10, 100))})
    opened, real_open = [], tensorstore.open

    def noted(spec, **arguments):
        opened.append((spec["cache_pool"], arguments["context"]))
        return real_open(spec, **arguments)

    monkeypatch.setattr(tensorstore, "open", noted)
    readers = [TensorStoreZarrReader(tmp_path, output="numpy", max_open_samples=count) for count in (2, 1)]
    for reader in readers:
        reader[0]
    assert [pool for pool, _ in opened] == ["cache_pool"] * 3 + ["cache_pool#none"]
    first, second = opened[0][1], opened[2][1]
    assert first is not second and first.parent is second.parent is not None
    assert second["cache_pool"].to_json()["total_bytes_limit"] > 10_000_000
