import io
import sys

from hdmf_zarr.runtime.progress import ByteCounter, ProgressBar
from hdmf_zarr.runtime.threads import run_parallel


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
