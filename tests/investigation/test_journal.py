import threading

import pytest

from support.toy import claims
from torchbisect.cache.journal import Journal, JournalEntry
from torchbisect.core.errors import Fault
from torchbisect.core.values import Hardware
from torchbisect.engine import Control


def journal_lines(world):
    return [
        line
        for path in world.cache_dir.glob("v1/journals/*")
        for line in path.read_text().split("\n")
        if line
    ]


def forget_journals(world):
    for path in world.cache_dir.glob("v1/journals/*"):
        path.unlink()


def stopped():
    stop = threading.Event()
    stop.set()
    return stop


def test_every_prefix_of_the_journal_gives_a_sound_verdict(world):
    toy = world.library(broken=range(13, 27))
    whole = world.outcome(repo=[toy.repo_flag])
    truth = {"regression": toy.commits[13], "fixed": toy.commits[27]}
    forget_journals(world)
    known = 0
    for length in range(0, len(whole.entries), 3):
        verdict = world.outcome(
            control=Control(stopped(), entries=whole.entries[:length]), repo=[toy.repo_flag]
        ).verdict
        assert verdict.stopped and len(verdict.probes) >= min(length, 1)
        proved = [each for each in verdict.findings if each.releases]
        assert claims(verdict.but(findings=proved)) <= claims(whole.verdict)
        assert all(each.commit in (None, truth[each.change]) for each in verdict.findings)
        assert verdict.status == ("found" if proved else "inconclusive")
        assert len(proved) >= known
        known = len(proved)
    assert known == 2
    assert journal_lines(world) == []
    replayed = world.outcome(control=Control(stopped(), entries=whole.entries), repo=[toy.repo_flag]).verdict
    assert (replayed.stopped, {each.change: each.commit for each in replayed.findings}) == (None, truth)


def test_a_stopped_run_resumes_and_repeats_no_probe(world):
    toy = world.library(broken=range(13, 40))
    stop = threading.Event()
    control = Control(stop, on_progress=lambda verdict: len(verdict.probes) >= 5 and stop.set())
    assert world.outcome(control=control, repo=[toy.repo_flag]).verdict.stopped == "It was stopped."
    assert world.run(repo=[toy.repo_flag]).findings[0].commit == toy.commits[13]
    lines = journal_lines(world)
    assert len({JournalEntry.model_validate_json(line).key for line in lines}) == len(lines)
    world.run(repo=[toy.repo_flag])
    assert journal_lines(world) == lines


def test_a_spent_budget_ends_a_running_probe(world):
    world.library(core=lambda _: "import time\ntime.sleep(600)\n")
    verdict = world.run(budget="2s")
    assert (verdict.status, verdict.stopped) == ("inconclusive", "The budget was spent.")


def test_on_other_hardware_the_ends_are_run_again(world, monkeypatch):
    world.library(broken=range(13, 40))
    world.run(until="releases")
    before = len(journal_lines(world))
    monkeypatch.setattr("torchbisect.session.services.this_machine", lambda: Hardware(cpu="another"))
    world.run(until="releases")
    again = [
        JournalEntry.model_validate_json(line).candidate.sources[0].version
        for line in journal_lines(world)[before:]
    ]
    assert set(again) == {"1.1.0", "1.2.0"}


def test_a_download_that_fails_is_not_journalled_and_the_next_run_carries_on(world):
    world.library(broken=range(13, 40))
    world.index.wrong_hashes.add("toylib-1.1.0-py3-none-any.whl")
    verdict = world.run(until="releases")
    assert "hash does not match" in verdict.stopped
    assert verdict.findings == ()
    world.index.wrong_hashes.clear()
    for page in world.cache_dir.glob("v1/memos/pages/*"):
        page.unlink()
    assert claims(world.run(until="releases")) == {("toylib", "regression", "1.1.0", "1.2.0")}


def test_an_index_that_is_down_is_one_sentence(world):
    world.index.fail("/simple/", "error", times=100)
    with pytest.raises(Fault, match="cannot be reached: it keeps answering with errors"):
        world.run()


FORMAT_1 = (
    '{"format":1,"key":"k","machine":"m","candidate":{"python":"3.7","sources":[{"package":"p","version":"1"}],'
    '"as_of":"2020-01-15"},"timeout":60.0,"run":{"exit_code":1,"raised":[{"type":"KeyError"}]}}'
)


def test_format_1_opens_past_lines_that_are_cut_or_unknown(tmp_path):
    path = tmp_path / "journal.jsonl"
    path.write_text(
        FORMAT_1.replace('"format":1,"key":"k"', '"format":99,"key":"new"') + f"\n{FORMAT_1[:50]}"
    )
    Journal(path).append(JournalEntry.model_validate_json(FORMAT_1))
    journal = Journal(path)
    assert journal.find("k", "m", 60, anywhere=False).run.raised[0].type == "KeyError"
    assert journal.find("new", "m", 60, anywhere=False) is None
