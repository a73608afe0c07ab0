import io
import sys

import pytest

from hdmf_zarr.runtime.display import ByteCounter, ProgressBar, format_size, printable
from hdmf_zarr.runtime.threads import run_parallel


@pytest.mark.parametrize(
    ("size", "text"),
    [(0, "0 B"), (999, "999 B"), (1000, "1.0 kB"), (999_940, "999.9 kB"), (999_960, "1.0 MB"), (2e15, "2000.0 TB")],
)
def test_a_size_is_rounded_before_its_unit_is_chosen(size, text):
    assert format_size(size) == text


def test_only_what_a_terminal_would_act_on_is_spelled_out():
    assert printable("é 🧠\n\x1b[2J\u202e\udcff") == r"é 🧠\n\x1b[2J\u202e\udcff"


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown_on(stream, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream)
    bar = ProgressBar()
    for name in "first", "second\x1b":
        show = bar.start(name, True)
        show(10, 200)
        show(200, 200)
    bar.close()
    return stream.getvalue()


def test_counts_from_threads_rise_and_stop_at_the_total():
    reports = []
    run_parallel(ByteCounter(250, lambda *report: reports.append(report)).add, [3] * 100, 4)
    assert reports == [(min(done, 250), 250) for done in range(3, 301, 3)]


def test_each_file_has_a_bar_but_only_on_a_terminal(monkeypatch):
    text = shown_on(Terminal(), monkeypatch)
    assert "first: 100%" in text
    assert r"second\x1b: 100%" in text
    assert shown_on(io.StringIO(), monkeypatch) == ""


def test_a_function_takes_the_place_of_the_bar():
    assert [ProgressBar().start("a", wanted) for wanted in (print, False)] == [print, None]
