"""What the released version wrote still opens whole, and its journal still answers."""

import json
from pathlib import Path

import pytest

from released import scenes
from support.toy import RELEASES, claims
from torchbisect.cache.journal import JournalEntry
from torchbisect.core.values import digest
from torchbisect.engine import Control
from torchbisect.profiles import Profiles
from torchbisect.render import headline, markdown
from torchbisect.report import extract_json, read_text
from torchbisect.sandbox.machine import this_machine
from torchbisect.verdict import Verdict

SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture(params=[SAMPLES, SAMPLES / "5bf77aa"], ids=["ab87a83", "5bf77aa"])
def samples(request):
    return request.param


@pytest.fixture
def journal(samples):
    return (samples / "journal.jsonl").read_text().splitlines()


def assert_kept(old, new, where="$"):
    """Objects may have gained keys. All else is the same, down to the type."""
    assert type(new) is type(old), where
    if isinstance(old, dict):
        for key, value in old.items():
            assert key in new, f"{where}.{key}"
            assert_kept(value, new[key], f"{where}.{key}")
    elif isinstance(old, list):
        for index, pair in enumerate(zip(old, new, strict=True)):
            assert_kept(*pair, f"{where}[{index}]")
    else:
        assert new == old, where


@pytest.mark.parametrize("name", ["verdict-proved.json", "verdict-suspects.json"])
def test_a_verdict_opens_whole_and_renders(name, samples):
    text = (samples / name).read_text()
    verdict = Verdict.model_validate_json(text)
    assert_kept(json.loads(text), json.loads(verdict.to_json()))
    assert "toylib broke between 1.1.0 and 1.2.0" in headline(verdict)
    finding = verdict.findings[0]
    assert (finding.commit or finding.suspects[0])[:7] in markdown(verdict)


def test_extraction_keeps_its_keys_and_values():
    now = extract_json(read_text((SAMPLES / "report.md").read_text(), Profiles(())))
    assert_kept(json.loads((SAMPLES / "extract.json").read_text()), json.loads(json.dumps(now)))


def test_journal_lines_open_whole(journal):
    for line in journal:
        assert_kept(json.loads(line), json.loads(JournalEntry.model_validate_json(line).line()))


def test_the_same_hardware_keeps_its_digest(samples, journal):
    machine = Verdict.model_validate_json((samples / "verdict-proved.json").read_text()).machine
    assert {json.loads(line)["machine"] for line in journal} == {digest(machine)}


def test_the_journal_answers_without_a_run(world, samples, journal):
    """A run made now would have a duration of its own, so it would match none of the recorded ones."""
    toy = scenes.python_culprit(world)
    # A key covers the wheels' hashes, so the index serves the very files that were recorded.
    for upload in world.index.uploads.values():
        upload.data = (samples / upload.filename).read_bytes()
    recorded = {(entry["key"], entry["run"]["seconds"]) for entry in map(json.loads, journal)}
    # Runs from other hardware are partly repeated on purpose, so the lines get this machine's digest.
    here = digest(this_machine())
    lines = [json.dumps(json.loads(line) | {"machine": here}) for line in journal]

    search = world.outcome(control=Control(entries=lines), python=scenes.PYTHON, until="releases")
    assert claims(search.verdict) == {
        ("toylib", "regression", "1.1.0", "1.2.0"),
        ("toylib", "fixed", "1.2.0", "1.3.0"),
    }
    specs = [*RELEASES, toy.commits[scenes.CULPRIT]]
    tries = [scenes.try_once(world, spec, lines, repo=[toy.repo_flag]) for spec in specs]
    results = [outcome.verdict.probes[-1].result for outcome in tries]
    assert results == ["good", "good", "bad", "good", "good", "bad"]

    def used(outcome):
        return [(entry["key"], entry["run"]["seconds"]) for entry in map(json.loads, outcome.entries)]

    assert all(used(outcome) and set(used(outcome)) <= recorded for outcome in tries)
    # The search may ask for more repeats than that release did, but for none of the same again.
    new = [key for key, seconds in used(search) if (key, seconds) not in recorded]
    traced = {entry["key"] for entry in map(json.loads, search.entries) if entry["run"].get("trace")}
    # Its traces lack the errors that a package caught, which the checks now need.
    assert not (set(new) - traced) & dict(recorded).keys()
    assert len(set(new) - traced) <= 2 and len(used(search)) > 10
