import json

from hdmf_zarr.conversion.report import Outcome, Report

GOOD = Outcome("a.nwb", "a.zarr", "converted", 12, 1.26)
BAD = Outcome("b\n.nwb", "b.zarr", "failed", error="it is\x1b[2J damaged")


def test_one_file_has_a_line_and_no_summary():
    _, line = Report([GOOD]).to_table().splitlines()
    assert line.split() == ["converted", "12", "B", "1.3", "a.nwb"]


def test_a_batch_has_one_printable_line_a_file_and_a_summary():
    report = Report([GOOD, BAD, GOOD, Outcome("c.nwb", "c.zarr", "skipped")])
    lines = report.to_table().splitlines()
    assert len(lines) == 6 and all(line.isprintable() for line in lines)
    assert lines[2].endswith("damaged")
    assert lines[-1] == "2 converted (24 B), 1 skipped, 1 failed"
    assert report.failures == [BAD]


def test_json_keeps_every_field_as_it_is():
    assert [Outcome(**row) for row in json.loads(Report([GOOD, BAD]).to_json())] == [GOOD, BAD]
