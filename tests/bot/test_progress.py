"""The progress comment against GitHub's limits, on a clock that the test moves."""

import threading
from types import SimpleNamespace

import pytest

from torchbisect.core.errors import Fault
from torchbisect_bot import hub, progress, replies
from torchbisect_bot.settings import read_settings
from torchbisect_bot.thread import Voice


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    for module in (hub, progress):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


@pytest.fixture
def comment(github, tmp_path, clock):
    settings = read_settings(github.environment(github.open_issue("A bug."), tmp_path))
    watcher = hub.Hub(settings, 1, threading.Event(), patient=False)
    return progress.ProgressComment(watcher, Voice(watcher, "automatic", str))


def tell(comment, title):
    if comment.claim_early_edit(title):
        comment.show(title, replies.note("progress", "automatic", title))


def test_a_flood_of_news_is_spaced_out_and_capped(github, comment, clock):
    written = {}
    for step in range(400):
        clock.now = step / 4
        tell(comment, f"News {step}")
        written.setdefault(len(github.writes()), clock.now)
    assert list(written.values()) == [2.0 * each for each in range(20)]


def test_no_request_is_made_during_a_rate_limit_and_the_news_is_shown_after_it(github, comment, clock):
    tell(comment, "First")
    github.fail("PATCH", "/comments/", 403, headers={"retry-after": 60})
    for now in (10, 20, 69):
        clock.now = now
        with pytest.raises(Fault):
            tell(comment, "Second")
    assert len(github.writes()) == 2
    clock.now = 72
    tell(comment, "Second")
    assert github.said()[0].startswith("Second")


def test_nothing_is_written_after_the_run_has_ended(github, comment):
    assert comment.close()
    tell(comment, "Late")
    assert github.writes() == []
