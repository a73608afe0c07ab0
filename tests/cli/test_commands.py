import json
import os
import shutil
import subprocess
import sys

import pytest

from hdmf_zarr import convert
from hdmf_zarr.cli import main
from tests.conversion.test_entry import spoil
from tests.servers.files import Interrupted, holds_noise, interrupt_at, small_file
from tests.support.files import snapshot


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return small_file(tmp_path / "a.nwb")


def run(command):
    return main(["convert", *command.split()])


def test_options_mean_what_they_do_in_python(tmp_path):
    assert run("a.nwb one --compression zstd --level 5 --chunk-size 1kB --shard-size 8KiB --jobs 2") == 0
    convert("a.nwb", "two", compression="zstd", level=5, chunk_bytes=1000, shard_bytes=8192)
    assert snapshot(tmp_path / "one") == snapshot(tmp_path / "two")


@pytest.mark.parametrize("kind", ["missing", "truncated", "text", "plain", "filter"])
def test_a_bad_source_gives_one_line_and_keeps_the_old_store(source, tmp_path, capsys, kind):
    assert run("a.nwb out") == 0
    spoil(source, kind)
    assert run("a.nwb out --overwrite") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("hdmf-zarr: error: ")
    assert str(source) in line
    assert holds_noise(tmp_path / "out")


def test_any_hdf5_and_overwrite(source, capsys):
    spoil(source, "plain")
    assert [run(f"a.nwb out {flags}") for flags in ("", "--any-hdf5", "--any-hdf5", "--any-hdf5 --overwrite")] == [
        1,
        0,
        1,
        0,
    ]
    assert "already exists" in capsys.readouterr().err


def test_resume(tmp_path, capsys):
    with pytest.raises(Interrupted):
        convert("a.nwb", "out", progress=interrupt_at(0.5))
    assert run("a.nwb out") == 1
    assert "--resume" in capsys.readouterr().err
    assert run("a.nwb out --resume") == 0
    assert holds_noise(tmp_path / "out")


def test_a_batch_reports_as_a_table_and_as_json(tmp_path, capsys):
    small_file(tmp_path / "in/good.nwb")
    (tmp_path / "in/bad\x1b[2J.nwb").write_text("garbage")
    assert run("in out --report report.json") == 1
    printed = capsys.readouterr()
    assert [line.split()[0] for line in printed.out.splitlines()] == ["outcome", "failed", "converted", "1"]
    assert "\x1b" not in printed.out + printed.err
    assert [row["status"] for row in json.loads((tmp_path / "report.json").read_text())] == ["failed", "converted"]


@pytest.mark.parametrize("report", ["a.nwb", "absent/report.json", "."])
def test_a_bad_place_for_the_report_is_refused_before_the_work(tmp_path, report):
    before = snapshot(tmp_path)
    assert run(f"a.nwb out --report {report}") == 1
    assert snapshot(tmp_path) == before


def test_options_for_each_side(bucket, web):
    options = [
        "--storage-options",
        '{"headers": {"X-Lab": "a"}}',
        "--destination-options",
        json.dumps(bucket.options | {"key": "writer"}),
    ]
    assert main(["convert", f"{web.url}/a.nwb", f"{bucket.url}/out", *options]) == 0
    assert {request.headers["x-lab"] for request in web.requests} == {"a"}
    assert all("Credential=writer/" in request.headers["authorization"] for request in bucket.front.requests)
    assert holds_noise(f"{bucket.url}/out")


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_bar_with_bytes_and_time_left():
    import termios

    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    subprocess.run([sys.executable, "-m", "hdmf_zarr", "convert", "a.nwb", "out"], stderr=theirs, check=True)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(theirs)
    assert all(part in shown for part in ("a.nwb", "100%", "<00:00", "B/s"))


@pytest.fixture
def example(example_file, source):
    shutil.copy(example_file, source)


@pytest.mark.parametrize(("name", "label"), [("a.index", "chunk index"), ("a.lindi.json", "LINDI")])
def test_index_then_info_verify_and_convert(name, label, example, capsys):
    commands = [f"index a.nwb {name}", f"info {name}", f"verify {name} --against a.nwb", f"convert {name} a.zarr"]
    assert [main(command.split()) for command in [*commands, "verify a.zarr --against a.nwb"]] == [0] * 5
    output = capsys.readouterr().out
    assert f"{name}  {label}" in output
    assert "(10000, 16) int16" in output


def test_options_of_index(example, capsys):
    assert main(["index", "a.nwb", "a.lindi.json"]) == 0
    assert main(["index", "a.nwb", "a.lindi.json"]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert main(["index", "a.nwb", "a.lindi.json", "--overwrite", "--max-chunks=1", "--source-location=b.nwb"]) == 0
    assert "/acquisition/lfp/data" in capsys.readouterr().err
    assert main(["verify", "a.lindi.json"]) == 1
    assert "b.nwb" in capsys.readouterr().err
    assert main(["verify", "a.lindi.json", "--index-source", "a.nwb"]) == 0


def test_a_missing_source_of_an_index_is_one_line(capsys):
    assert main(["index", "none.nwb", "a.index"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith("none.nwb does not exist")
