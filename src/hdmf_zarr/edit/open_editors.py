"""The editors that this process has open, and what becomes of them when it forks or ends."""

import atexit
import multiprocessing
import os
import weakref
from contextlib import ExitStack
from functools import cache
from importlib import import_module
from typing import Protocol

from hdmf_zarr.runtime.forks import on_fork


class OpenEditor(Protocol):
    def close(self) -> None: ...

    def prepare_fork(self) -> None: ...

    def disown(self) -> None: ...


_editors: "weakref.WeakSet[OpenEditor]" = weakref.WeakSet()
# Held strongly, so that forgetting to close loses nothing.
_unsaved: set[OpenEditor] = set()


def add(editor: OpenEditor) -> None:
    _editors.add(editor)


def keep_until_saved(editor: OpenEditor) -> None:
    _unsaved.add(editor)
    _save_at_exit(os.getpid())


def let_go(editor: OpenEditor) -> None:
    """It has nothing left to save."""
    _unsaved.discard(editor)


@cache
def _save_at_exit(process: int) -> None:
    """A worker of ``multiprocessing`` ends without running ``atexit``, and forgets its parent's finalizers."""
    atexit.register(_save_unsaved)
    if multiprocessing.parent_process() is not None:
        import_module("multiprocessing.util").Finalize(None, _save_unsaved, exitpriority=0)


def _save_unsaved() -> None:
    with ExitStack() as closing_all:
        for editor in list(_unsaved):
            closing_all.callback(editor.close)


def _prepare_fork() -> None:
    for editor in list(_editors):
        editor.prepare_fork()


def _disown_in_child() -> None:
    _unsaved.clear()
    for editor in list(_editors):
        editor.disown()


on_fork(_disown_in_child, before=_prepare_fork)
