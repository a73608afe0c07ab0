"""Icechunk repositories. Importing this skips a test module where Icechunk is absent."""

from zarr.buffer import default_buffer_prototype
from zarr.core.sync import sync

from tests.support.tools import tool

icechunk = tool("icechunk")
icechunk.set_logs_filter("error")


def repository(folder=None, **options):
    storage = icechunk.in_memory_storage() if folder is None else icechunk.local_filesystem_storage(str(folder))
    return icechunk.Repository.create(storage, **options)


def committed(repo, change):
    """The read-only store of a new snapshot, in which ``change`` has been given the store to write to."""
    session = repo.writable_session("main")
    change(session.store)
    return repo.readonly_session(snapshot_id=session.commit("a change")).store


def content(store):
    """Every key with its bytes."""

    async def read():
        keys = [key async for key in store.list()]
        return {key: (await store.get(key, default_buffer_prototype())).to_bytes() for key in keys}

    return sync(read())
