import io
import logging

from wayang_airflow.execution.explain.progress import ProgressListener


class Job:
    def to_dict(self):
        stages = [{"elapsed_ms": 5}, {"elapsed_ms": None}]
        return {"job": "nightly\x1b", "platforms": ["spark"], "estimated_ms": 100_000, "stages": stages}


class Terminal(io.StringIO):
    def isatty(self):
        return True


def watch(stream, seconds):
    now, job = [0], Job()
    listener = ProgressListener(stream, clock=lambda: now[0])
    listener.on_planned(job)
    for now[0] in range(seconds + 1):
        listener.on_progress(job)
    listener.on_finished(job)
    return stream.getvalue()


def test_short_job_shows_nothing(caplog):
    with caplog.at_level(logging.INFO, "wayang_airflow"):
        assert watch(Terminal(), 1) == watch(io.StringIO(), 10) == ""
    assert caplog.messages == []


def test_terminal_gets_a_bar_that_is_cleared_at_the_end(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    shown, _, end = watch(Terminal(), 50).rpartition("nightly: 50 s on spark, about 1 min 40 s expected")
    assert "━" * 10 in shown.rpartition("expected")[2]
    assert "\x1b[2K" in end and "\x1b[?25h" in end  # the line is erased, and the cursor is back


def test_log_gets_lines_ever_more_rarely(caplog):
    with caplog.at_level(logging.INFO, "wayang_airflow"):
        assert watch(io.StringIO(), 400) == ""
    times = [message.split(": ")[1].split(" on ")[0] for message in caplog.messages]
    assert times == ["15 s", "30 s", "1 min 0 s", "2 min 0 s", "4 min 0 s", "6 min 0 s"]
    assert caplog.messages[-1].endswith("longer than the 1 min 40 s expected, 1 stage done")
