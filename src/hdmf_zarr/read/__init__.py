"""Stores and files of every format, as trees of nodes and as hdmf builders."""
