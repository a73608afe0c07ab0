"""Each kind of file as a read-only ``Snapshot``. ``table`` lists the kinds, and no caller asks which it has."""
