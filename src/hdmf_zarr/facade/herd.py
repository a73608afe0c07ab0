"""The HERD archive that hdmf writes beside a store."""

import posixpath
import zipfile


def flatten_archive(path: str) -> None:
    """hdmf stores each table under its whole path, and then finds it again only if that has no folder."""
    with zipfile.ZipFile(path) as archive:
        if not any("/" in name for name in archive.namelist()):
            return
        tables = {posixpath.basename(name): archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, table in tables.items():
            archive.writestr(name, table)
