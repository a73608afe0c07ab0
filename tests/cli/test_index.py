"""``hdmf-zarr index``, and the other commands on an index."""

import shutil

import pytest

from hdmf_zarr.cli import main


@pytest.fixture(autouse=True)
def folder(example_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(example_file, "a.nwb")


@pytest.mark.parametrize(("name", "label"), [("a.index", "chunk index"), ("a.lindi.json", "LINDI")])
def test_index_then_info_verify_and_convert(name, label, capsys):
    commands = [f"index a.nwb {name}", f"info {name}", f"verify {name} --against a.nwb", f"convert {name} a.zarr"]
    assert [main(command.split()) for command in [*commands, "verify a.zarr --against a.nwb"]] == [0] * 5
    output = capsys.readouterr().out
    assert f"{name}  {label}" in output
    assert "(10000, 16) int16" in output


def test_options(capsys):
    assert main(["index", "a.nwb", "a.lindi.json"]) == 0
    assert main(["index", "a.nwb", "a.lindi.json"]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert main(["index", "a.nwb", "a.lindi.json", "--overwrite", "--max-chunks=1", "--source-location=b.nwb"]) == 0
    assert "/acquisition/lfp/data" in capsys.readouterr().err
    assert main(["verify", "a.lindi.json"]) == 1
    assert "b.nwb" in capsys.readouterr().err
    assert main(["verify", "a.lindi.json", "--index-source", "a.nwb"]) == 0


def test_a_missing_source_is_one_line(capsys):
    assert main(["index", "none.nwb", "a.index"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith("none.nwb does not exist")
