from types import SimpleNamespace

from hdmf_zarr.conversion.settings import Settings
from hdmf_zarr.places.access import Access


def test_a_cluster_takes_the_work_and_changes_nothing_else():
    settings = Settings(jobs=3, resume=True)
    cluster = SimpleNamespace(executor=lambda jobs: f"{jobs} jobs", run=print)
    assert settings.on(cluster) == Settings(jobs=3, resume=True, executor="3 jobs", delegate=print)
    assert settings.on(None) == settings


def test_storage_options_are_never_shown():
    assert "hush" not in repr(Settings(access=Access.of({"secret": "hush"}), destination_options={"secret": "hush"}))
