import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchbisect.core.errors import BadInput
from torchbisect.verdict import Verdict
from torchbisect_bot.commands import find_command, parse_command
from torchbisect_bot.config import Config, parse_config
from torchbisect_bot.keys import Request, options_for, read_request, within_limits
from torchbisect_bot.replies import next_command


def request(body):
    return read_request(parse_command(find_command(body)))


def options(body, config=None, automatic=False):
    return options_for(request(body), config or Config(), {"sandbox": "docker"}, automatic=automatic)


@pytest.mark.parametrize(
    "body",
    [
        "> /bisect",
        "> they said\n/bisect",
        "```\n/bisect\n```",
        "    /bisect",
        "`/bisect`",
        "`a\n/bisect\nb`",
        "- /bisect",
        "# /bisect",
        "<!--\n/bisect\n-->",
        "Try /bisect here",
        "/bisection",
    ],
)
def test_talk_about_a_command_is_no_command(body):
    assert find_command(body) is None


@pytest.mark.parametrize(
    ("body", "read_as"),
    [
        ("/bisect", "/bisect"),
        ("/bisect.", "/bisect"),
        ("/bisect\ngood=1.0\nuntil=releases\nThanks, x=1.", "/bisect good=1.0.0 until=releases"),
        ("Thanks.\r\n/bisect good=2.8\r\nWe will see.", "/bisect good=2.8.0"),
        ("> /bisect help\n\n/bisect bad=2.9.0+cu128", "/bisect bad=2.9.0+cu128"),
        ("/bisect good=torchvision==v0.8 bad=0.9.0+cpu", "/bisect good=torchvision==0.8.0 bad=0.9.0"),
        ("/bisect --until releases --no_build", "/bisect until=releases no-build"),
        ("/bisect --only-range good=2.8", "/bisect only-range good=2.8.0"),
        ("/bisect bad=2026-01-05 good=abc1234", "/bisect bad=2026-01-05 good=abc1234"),
        ("/bisect match=\u201cdim \\d+ #1\u201d", "/bisect match='dim \\d+ #1'"),
        (
            "/bisect try nightly torch==2.8 with=numpy==2.0",
            "/bisect try nightly torch==2.8.0 with=numpy==2.0",
        ),
    ],
)
def test_how_a_command_is_read(body, read_as):
    assert request(body).line == read_as
    assert request(read_as) == request(body)


@settings(deadline=None, database=None)
@given(st.text("ab '\"\\=#*", min_size=1))
def test_an_echoed_value_reads_back_the_same(value):
    asked = Request(keys=(("match", f"a{value}"),))
    assert request(asked.line) == asked


def test_the_code_block_under_a_command_is_its_script():
    body = "```python\nabove()\n```\n/bisect\n```text\noutput\n```\nwith:\n```python\nbelow()\n```"
    assert request(body).script == "below()\n"


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("god=2.8", "did you mean `good=2.8`"),
        ("from=2.8", "did you mean `good=2.8`"),
        ("2.9.0+cu128", "`bad=2.9.0+cu128`"),
        ("torch=2.8", "`bad=torch==2.8`"),
        ("cancle", "did you mean `cancel`"),
        ("stop", "did you mean `cancel`"),
        ("retry", "did you mean `resume`"),
        ("no-biuld", "did you mean `no-build`"),
        ("gpu=true", "did you mean `device=cuda`"),
        ("2.8..2.9", "did you mean `good=2.8 bad=2.9`"),
        ("try nighlty", "did you mean `try nightly`"),
        ("good = 2.8", "no spaces"),
        ("match='open", "never closed"),
        ("match=(", "match cannot be '('"),
        ("match=a metric=b", "match and metric cannot be used together"),
        ("python=3.9 python=3.10", "twice"),
        ("try", "Say what to try"),
        ("try ../x", "cannot be tried"),
        ("budget=6h", "at most 18000s"),
        ("runs=201", "at most 200"),
        ("with=leftpad", "extra-packages"),
        ("bad=leftpad==1.0", "extra-packages"),
        ("try leftpad==1.0", "extra-packages"),
        ("package=numpy", "not bisected here"),
        ("with='numpy @ https://example.invalid/x.whl'", "not an address"),
        ("script=/etc/hostname", "code block"),
        ("good=" + "1" * 3000, "longer than"),
        *(
            (f"{key}=x", "cannot be set in a comment")
            for key in (
                "sandbox",
                "repo",
                "index-url",
                "cache_dir",
                "base-image",
                "before",
                "allow-package",
                "ray",
            )
        ),
    ],
)
def test_a_wrong_command_is_told_how_to_mend_it(line, advice):
    with pytest.raises(BadInput) as refusal:
        options(f"/bisect {line}")
    assert advice in str(refusal.value)


def test_automatic_runs_are_small_and_make_no_build():
    automatic, asked = options("/bisect", automatic=True), options("/bisect package=PyTorch")
    assert (automatic.budget, automatic.compiles) == (900, "files")
    assert (asked.budget, asked.compiles) == (3600, "all")
    assert {"torch", "numpy"} < set(automatic.allow_package)


def test_a_variant_in_a_version_does_not_ask_for_a_gpu():
    line = "/bisect good=2.8+cu126 bad=2.9.0+cu128"
    assert (options(line).good, options(line).bad, options(line).cuda) == (("2.8.0",), ("2.9.0",), None)
    assert request(line).variant == "cu128"


def test_a_command_cannot_switch_compiling_on():
    assert options("/bisect no-build=false", parse_config(b"commands: {build: false}")).no_build


@pytest.mark.parametrize(
    ("earlier", "flags", "expected"),
    [
        ("/bisect good=1.0", (), "/bisect resume"),
        ("/bisect good=1.0 match=a", ("--good=VERSION",), "/bisect match=a good=VERSION"),
        (
            "/bisect match=a with=numpy",
            ("--metric=b", "--with=scipy"),
            "/bisect with=numpy metric=b with=scipy",
        ),
        ("/bisect\n```\nx()\n```", ("--runs=40",), "/bisect resume runs=40"),
        ("/bisect cmd=x", ("--script=FILE",), "/bisect\n```python\nSCRIPT\n```"),
        ("/bisect", ("--repo=torch=CLONE",), "bisect run o/r#1 --repo=torch=CLONE"),
    ],
)
def test_the_next_command_keeps_what_was_asked(earlier, flags, expected):
    verdict = Verdict(status="inconclusive", command="bisect run o/r#1")
    assert next_command(verdict, request(earlier), flags) == expected


def test_a_traceback_under_a_command_is_not_its_script():
    pasted = '/bisect\n\n```\nTraceback (most recent call last):\n  File "a.py", line 1\nKeyError: 1\n```\n'
    assert request(pasted).script is None
    assert request(f"{pasted}\n```python title=a.py\nimport torch\n```").script == "import torch\n"


def test_fresh_and_full_install_are_switches_and_fresh_is_not_inherited():
    line = "/bisect fresh --full-install"
    assert (options(line).fresh, options(line).full_install) == (True, True)
    assert request(line).changed([]).line == "/bisect full-install"


def test_the_limit_also_holds_for_a_command_that_names_no_budget():
    assert options("/bisect", parse_config(b"limits: {budget: 30m}")).budget == 1800
    assert options("/bisect", parse_config(b"commands: {budget: 9h}")).budget == 18000


@pytest.mark.parametrize(
    ("line", "wanted", "suggested"),
    [
        ("/bisect", "--budget=200m", ("--budget=200m",)),
        ("/bisect", "--budget=400m", ("--budget=18000s",)),
        ("/bisect budget=5h", "--budget=400m", ()),
        ("/bisect", "--runs=500", ("--runs=200",)),
    ],
)
def test_nothing_above_a_limit_is_suggested(line, wanted, suggested):
    verdict = within_limits(Verdict(status="inconclusive", next_flags=(wanted,)), options(line), Config())
    assert verdict.next_flags == suggested
    assert bool(verdict.notes) == (suggested != (wanted,))
    assert verdict.note_codes == ("above-limit",) * len(verdict.notes)
