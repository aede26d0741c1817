import textwrap
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.specs import checking, spec_text
from support.toy import SCRIPT
from torchbisect.core.errors import BadInput
from torchbisect.judge.checks.matches import MatchesCheck
from torchbisect.judge.checks.raises import RaisesCheck
from torchbisect.pycode.header import split_header
from torchbisect.report import Repro
from torchbisect.spec import Spec, read_spec, write_spec

WHOLE = spec_text(
    'package = "toylib"',
    'bad = ["toylib==1.2.0"]',
    'good = ["toylib==1.0.0"]',
    'check = { raises = "ValueError", message = "cannot split" }',
    "flaky = true",
    'python = "3.11"',
    'device = "cpu"',
    'with = ["numpy<2"]',
    'env = { OMP_NUM_THREADS = "1" }',
    'cmd = "python repro.py --fast"',
    'timeout = "90s"',
    'data = ["weights.pt"]',
    r'before = "import toylib\n# ///\ntoylib.save()\n"',
    'before_on = ["toylib==1.0.0"]',
    "date = 2025-03-01",
    'versions = { numpy = "1.26.4" }',
    script="import toylib\n\nif True:\n    print(toylib.halve(7))\n",
)


def test_every_key_is_written_as_it_was_read():
    assert write_spec(read_spec(WHOLE)) == WHOLE


@pytest.mark.parametrize(
    "saved",
    [
        WHOLE.replace("\n", "\r\n"),
        "\ufeff" + WHOLE,
        textwrap.indent(WHOLE, "    "),
        textwrap.indent(WHOLE, "\t").lstrip(),
        textwrap.indent(WHOLE, "\u00a0\u00a0"),
        WHOLE.replace("#\n", "\n"),
        WHOLE.replace("script\n", "script \n").replace("before_on", "before-on").rstrip(),
        "\n\n" + WHOLE + "\n\n",
    ],
    ids=["CRLF", "BOM", "indented", "first line flush", "hard spaces", "blank line", "sloppy", "padded"],
)
def test_it_reads_the_same_however_it_was_saved_or_pasted(saved):
    assert read_spec(saved) == read_spec(WHOLE)


@pytest.mark.parametrize(
    ("key", "said"),
    [
        ('check = { rases = "ValueError" }', "check.rases: there is no such key; the nearest is `raises`"),
        (
            'check = { raises = "E", mesage = "x" }',
            "check.mesage: there is no such key; the nearest is `message`",
        ),
        ('check = { raises = "E", warns = "x" }', "check.warns: a spec has one check"),
        ('check = { raises = "ValueError: no" }', "check.raises: give the name of one exception class"),
        ('check = { message = "x" }', "check: give one of raises, "),
        ('check = "ValueError"', "check: give one table"),
        ('check = { matches = "(" }', "check.matches: it is not a regular expression"),
        ('check = { warns = "" }', "check.warns: "),
        ("check = { exits = 0 }", "check.exits: "),
        ("check = { hangs = false }", "check.hangs: "),
        ('check = { crashes = "SIGOOPS" }', "check.crashes: give a signal"),
        ('check = { measures = "x", better = "more" }', "check.better: "),
        ('raises = "ValueError"', "raises: write it inside the check"),
        ('command = "ls"', "command: there is no such key; the nearest is `cmd`"),
        ('leads = { title = "x" }', "leads: there is no such key"),
        ("python = 3.10", "python: give text, in quotes"),
        ('bad = ["torch>=2"]', "bad: give a release"),
        (
            'bad = ["installed=/bin/sh"]',
            "bad: an installed environment can only be named on the command line",
        ),
        ('good_lock = "a.txt"', "good_lock: `good_lock` and `bad_lock` go together"),
        ('with = ["x @ https://example.invalid/x.whl"]', "with: give a name and version"),
        ("bad = [torch==2.7]", "bad: it is not TOML"),
        ("bad = \u201c2.7\u201d", "Use straight quotation marks"),
    ],
)
def test_a_mistake_is_named_by_its_key_and_line(key, said):
    with pytest.raises(BadInput) as raised:
        read_spec(spec_text("flaky = false", key, 'timeout = "1m"'))
    assert "at line 6, " in str(raised.value) and said in str(raised.value)


def test_a_header_that_is_never_closed_is_refused():
    with pytest.raises(BadInput, match=r"line 4: .* ends with `# ///`"):
        read_spec(checking("{ hangs = true }").replace("# ///\n", ""))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.text(),
    st.lists(
        st.text(st.characters(exclude_characters="\0", codec="utf-8"), min_size=1), min_size=1, max_size=4
    ),
)
def test_any_text_survives_and_stays_inside_the_header(message, words):
    check = RaisesCheck(raises="E", message=f"{message}\n///\n")
    written = write_spec(Spec(check=check, repro=Repro(script=SCRIPT, command=tuple(words))))
    read = read_spec(written)
    assert (read.check, read.repro.command, read.repro.script) == (check, tuple(words), SCRIPT)


def test_a_scripts_own_header_is_merged_so_that_there_is_one():
    own = '# /// script\n# requires-python = ">=3.9"\n# dependencies = ["mine @ file:///mine"]\n'
    own += "# [tool.uv]\n# x = 1\n# ///\n"
    repro = Repro(script=own + SCRIPT, packages=("toylib", "mine"))
    written = write_spec(Spec(repro=repro, check=MatchesCheck(matches=r"\d")))
    assert written.count("/// script") == 1
    assert tomllib.loads(split_header(written).toml) == {
        "requires-python": ">=3.9",
        "dependencies": ["toylib", "mine @ file:///mine"],
        "tool": {"bisect": {"check": {"matches": r"\d"}}, "uv": {"x": 1}},
    }
    assert read_spec(written).repro.packages == ("toylib",)
