"""A store that is open for writing. ``modes`` opens it, and the ``Editor`` is then the only way to change it.

Whole nodes come as ``Changes``. Values that are assigned or appended wait in an ``ArrayBuffer``. Both leave through a
plan's tasks, into the editor's one transaction.
"""
