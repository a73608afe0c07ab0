import csv
import json
import sys

import numpy as np
import pyarrow.parquet
import pytest

from hdmf_zarr.cli import main
from hdmf_zarr.tables import read_table
from tests.query.tables import write_table

TEXTS = ["=1+1", "-2", " @x", "\tx", "'q", "007", 'a,"b"\nc', "\x1b[2J", "", "µ"]


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "data").mkdir()
    write_table(folder / "a.nwb", x=np.arange(50.0), x_index=np.arange(5, 55, 5), **{"=text": TEXTS})
    write_table(folder / "b.nwb", depth=np.arange(-40, 0))
    return folder


def table(capsys, *arguments):
    status = main(["table", *map(str, arguments)])
    return status, *(text.splitlines() for text in capsys.readouterr())


def test_printing(folder, capsys, monkeypatch):
    status, lines, _ = table(capsys, folder, "units", "-c", "x, =text", "-c", "depth")
    assert (status, len(lines), lines[0].split()) == (0, 51, ["_file", "_row", "x", "=text", "depth"])
    assert "  [35.0, 36.0, 37.0, ... 5 in all]  \\x1b[2J   null" in lines[8]
    assert len(table(capsys, folder / "b.nwb", folder / "a.nwb", "units", "-n", "41")[1]) == 42
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert table(capsys, folder, "units")[1][31].startswith("... and more")


def test_parquet(folder, tmp_path, capsys, example_file):
    for source, name in (folder, "units"), (example_file, "trials"), (example_file, "sessions"):
        assert table(capsys, source, name, "-o", out := tmp_path / f"{name}.parquet")[0] == 0
        assert pyarrow.parquet.read_table(out).to_pylist() == read_table(source, name).to_pylist()


def test_text_stays_text_in_a_spreadsheet(folder, tmp_path, capsys, example_file):
    out = tmp_path / "units.CSV"
    assert table(capsys, folder, "units", "-o", out)[0] == 0
    with out.open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["'=text"] for row in rows[:10]] == [f"'{text}" for text in TEXTS[:5]] + TEXTS[5:]
    assert (json.loads(rows[1]["x"]), rows[10]["x"], rows[10]["depth"]) == ([5, 6, 7, 8, 9], "", "-40")
    assert ',"007",' in out.read_text(encoding="utf-8")
    assert table(capsys, example_file, "sessions", "-o", out, "--overwrite")[0] == 0
    assert "2024-01-01 00:00:00" in out.read_text()


def test_nothing_is_replaced_unasked_or_by_half_a_table(folder, tmp_path, capsys):
    (out := tmp_path / "out.csv").write_text("mine")
    write_table(folder / "c.nwb", x=[1], x_index=[2])
    for arguments, message in [
        (["-o", out], "already exists"),
        (["-o", folder / "a.nwb", "--overwrite"], "must end in .parquet or .csv"),
        (["-o", out, "--overwrite"], "c.nwb is damaged"),
        (["-c", "y"], "no table 'units' has a column 'y'"),
    ]:
        status, _, [error] = table(capsys, folder, "units", *arguments)
        assert (status, message in error, out.read_text()) == (1, True, "mine")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "out.csv"]
    status, lines, [warning] = table(capsys, folder, "units", "--skip-bad")
    assert (status, len(lines), "c.nwb was skipped" in warning) == (0, 51, True)
