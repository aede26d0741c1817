import base64
import json
import lzma
import random
import re
from pathlib import Path

import pytest
import yaml

from support.verdicts import FOUND
from torchbisect.cache.journal import JournalEntry
from torchbisect.core.errors import BadInput
from torchbisect_bot.config import Config, parse_config
from torchbisect_bot.hub import Comment, User
from torchbisect_bot.keys import Request
from torchbisect_bot.replies import verdict_comment
from torchbisect_bot.state import LONGEST_MARKER, State, marker, own_comments

ROOT = Path(__file__).parents[2]
# Written by commit ab87a83.
SAMPLES = Path(__file__).with_name("samples")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "triggers:\n  opened: true\n  lables: [a]",
            "line 3: there is no key triggers.lables; did you mean labels?",
        ),
        ("\nautomatic:\n  per_day: 3", "line 3: there is no key automatic.per_day; did you mean per-day?"),
        ("zzz: 1", "line 1: there is no key zzz; the keys here are version, packages"),
        ("limits:\n\n  budget: soon", "line 3: limits.budget cannot be 'soon': give a time"),
        ("commands:\n  role: owner", "line 2: commands.role cannot be 'owner'"),
        ("notify:\n  - fine\n  - not fine", "line 3: notify.1 cannot be"),
        ("packages: torch", "line 1: packages cannot be 'torch': give a list"),
        ("limits: {runs: 1}\nlimits: {jobs: 1}", "line 2: limits is given twice"),
        ("a: 1\nb: [", "is not YAML at line 2"),
        ("- a", "the file cannot be ['a']"),
        ("version: 2", "line 1: version cannot be 2"),
    ],
)
def test_a_wrong_key_is_named_with_its_line(text, message):
    with pytest.raises(BadInput) as refusal:
        parse_config(text.encode())
    assert message in str(refusal.value)


def test_every_wrong_key_is_named():
    with pytest.raises(BadInput) as refusal:
        parse_config(b"notfy: []\nlimits: {runs: 0}\npackages: ['?']")
    assert re.findall(r"line (\d)", str(refusal.value)) == ["1", "2", "3"]


def test_the_first_releases_configuration_opens_whole():
    content = (SAMPLES / "config-1.yml").read_bytes()
    opened = parse_config(content).model_dump(mode="json", by_alias=True, exclude_unset=True)
    assert opened == yaml.safe_load(content)


def test_empty_files_and_sections_mean_the_defaults():
    assert parse_config(b"") == parse_config(b"labels:\n  # fixed: done\n") == Config()


def test_this_repository_has_a_valid_configuration():
    assert not parse_config((ROOT / ".github/bisect.yml").read_bytes()).triggers.opened


def read(body, author="bot"):
    return own_comments([Comment(id=1, body=body, user=User(login=author))], "bot")


def test_state_survives_a_comment():
    state = State(request=Request(keys=(("match", "-->"),), script="é()"), entries=('{"a": 1}', '{"b": 2}'))
    (own,) = read(f"Text\r\n\r\n{marker('answer', 'comment-5', state)}\r\n")
    assert (own.kind, own.key, own.state) == ("answer", "comment-5", state)


@pytest.mark.parametrize(
    ("name", "line"),
    [("comment-1.md", "/bisect good=1.1.0 no-build"), ("comment-5bf77aa.md", "/bisect good=1.1.0")],
)
def test_a_releases_state_opens_whole(name, line):
    comment = (SAMPLES / name).read_text()
    (own,) = read(comment)
    stored = json.loads(lzma.decompress(base64.b64decode(comment.split()[-2])))
    assert (own.kind, own.key) == ("answer", comment.split()[-3])
    assert own.state.model_dump(mode="json", exclude_unset=True) == stored
    assert own.state.request.line == line
    assert {JournalEntry.model_validate_json(line).run.stdout for line in own.state.entries} == {"", "3.5\n"}


def test_a_marker_counts_only_as_the_last_line_of_the_bots_comment():
    line = marker("answer", "automatic", State())
    assert read(line, author="stranger") == []
    assert read(f"```\n{line}\n```") == []


@pytest.mark.parametrize(
    "damage", [lambda line: line.replace(" v1 ", " v2 ", 1), lambda line: line[:60] + " -->"]
)
def test_unreadable_state_still_marks_the_event_as_answered(damage):
    (own,) = read(damage(marker("answer", "automatic", State(finished=True))))
    assert (own.key, own.state) == ("automatic", None)


def test_an_oversized_journal_loses_its_longest_entries():
    noise = random.Random(0)
    small = [json.dumps({"key": noise.randbytes(10).hex(), "stdout": "ok"}) for _ in range(300)]
    large = [json.dumps({"stdout": noise.randbytes(9_000).hex()}) for _ in range(8)]
    line = marker("answer", "automatic", State(entries=(*large[:4], *small[:150], *large[4:], *small[150:])))
    assert len(line) <= LONGEST_MARKER
    assert [entry for entry in read(line)[0].state.entries if entry not in large] == small


def test_a_full_state_and_a_long_verdict_share_one_comment():
    noise = random.Random(0)
    state = State(entries=tuple(noise.randbytes(500).hex() for _ in range(80)))
    comment = verdict_comment("answer", "automatic", FOUND.but(script="x = 1\n" * 20_000), state, "footer")
    assert 50_000 < len(comment) < 65_536
    assert len(read(comment)[0].state.entries) > 40
