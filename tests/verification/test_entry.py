from hdmf_zarr import verify
from hdmf_zarr.cli import main
from tests.support.files import load


def test_a_chunk_that_was_removed_on_purpose(example_store):
    (example_store / "acquisition/lfp/data/c.1.0").unlink()
    assert verify(example_store, accept_missing=True) == []
    assert not load(example_store).acquisition["lfp"].data[2500:5000].any()


def test_every_fault_is_listed(example_store, capsys):
    for chunk in 0, 2:
        (example_store / f"acquisition/lfp/data/c.{chunk}.0").unlink()
    (example_store / "units/id/zarr.json").unlink()
    assert main(["verify", str(example_store)]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert [line.partition(":")[0] for line in lines] == [
        *["/acquisition/lfp/data"] * 2,
        "/units/id",
        f"3 faults in {example_store}",
    ]


def test_progress_reaches_its_total(example_file, example_store):
    seen = []
    assert verify(example_store, example_file, progress=lambda done, total: seen.append(done / total)) == []
    assert (seen == sorted(seen), seen[-1]) == (True, 1)
