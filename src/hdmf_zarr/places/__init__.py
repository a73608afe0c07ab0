"""Bytes under keys (``Place``) and ranges of one file (``File``), wherever they lie. None knows what they mean."""
