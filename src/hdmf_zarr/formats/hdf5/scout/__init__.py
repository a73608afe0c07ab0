"""Fetching, side by side, the parts of a remote HDF5 file that HDF5 is about to read one after another.

Nothing here gives a value. HDF5 reads every structure again for itself, so a wrong guess costs only time. The one
exception is where the parts of an attribute's message lie, which ``lookalikes`` also goes by.
The layouts are those of the HDF5 File Format Specification, with addresses and lengths of eight bytes.
"""
