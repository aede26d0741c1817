"""A language model only proposes. The report says what the failure is, and a run decides."""

import re
from importlib.resources import files

import pytest

from support.toy import ERROR, REPORT, SCRIPT, claims, report_of
from torchbisect.core.errors import BadInput
from torchbisect.judge.checks import CHECKS
from torchbisect.options import Options, parse_options
from torchbisect.profiles import Profiles
from torchbisect.render import markdown
from torchbisect.report import read_text
from torchbisect.spec import propose, read_spec
from torchbisect.spec.answers import spec_from
from torchbisect.spec.language_model import MOST_TOKENS, Answer
from torchbisect.verdict import Verdict

KEY = "sk-local-0123456789abcdef"
INCOMPLETE = report_of("import toylib\n\nprint(toylib.halve(number))\n")
PASSES = report_of("import toylib\n\nprint(toylib.__name__)\n")
MESSAGE = ERROR.partition(": ")[2]


@pytest.fixture
def ask(world, endpoint, monkeypatch):
    monkeypatch.setenv("BISECT_MODEL_KEY", KEY)
    world.library(
        broken=range(15, 40),
        more=lambda _: {"toylib/checks.py": "def refuse(text):\n    raise ValueError(text)\n"},
    )
    flags = {"until": "releases", "only_range": True, "runs": 1, "model": "tiny", "model_url": endpoint.url}

    def run(text, *answers, **more):
        endpoint.will_say(*answers)
        return world.run(text, **flags | more)

    return run


def test_a_script_that_the_model_completes_is_run_and_marked(ask, endpoint):
    wrong = {"script": f"import toylib\nprint('first try', '{KEY}')\n"}
    verdict = ask(INCOMPLETE + KEY, "{", wrong, {"script": SCRIPT, "quote": ERROR})
    assert claims(verdict) == {("toylib", "regression", "1.1.0", "1.2.0")}
    assert (verdict.model, verdict.missing, "script-by-model" in verdict.note_codes) == ("tiny", (), True)
    assert "+print(toylib.halve(7))" in verdict.model_diff and "+print(toylib.halve(7))" in markdown(verdict)
    assert "-print(toylib.halve(number))" in verdict.model_diff
    assert "the language model tiny wrote the script" in verdict.spec
    assert "halve(number)" in endpoint.questions()[0] and "stdout:\nfirst try ***" in endpoint.questions()[2]
    assert endpoint.requests[0]["response_format"]["json_schema"]["schema"] == Answer.model_json_schema()
    assert set(endpoint.keys) == {f"Bearer {KEY}"} and KEY not in f"{endpoint.requests}{verdict.to_json()}"

    assert ask(REPORT).model is None
    assert endpoint.requests == []


def test_a_failure_that_the_script_stages_does_not_count(ask, endpoint):
    staged = (
        f"import toylib\nraise ValueError('{MESSAGE}')\n",
        f"import toylib.checks\ntoylib.checks.refuse('{MESSAGE}')\n",
        f"import toylib\nprint('{ERROR}')\n",
    )
    verdict = ask(PASSES, *({"script": each, "quote": ERROR} for each in staged), {"script": SCRIPT})
    assert (verdict.status, verdict.model, len(endpoint.requests)) == ("not-reproduced", None, 3)
    assert "__name__" in verdict.script and "model-did-not-help" in verdict.note_codes
    reasons = [each.reason for each in verdict.probes if each.result != "good"]
    assert reasons == ["the script makes the exception itself", "the script supplies the error's words"]


def test_a_model_that_is_down_or_spent_leaves_the_verdict_as_it_was(ask, endpoint):
    verdict = ask(INCOMPLETE, 401)
    assert (verdict.status, verdict.note_codes) == ("no-repro", ("model-unavailable",))
    assert (
        "status 401" in verdict.notes[0] and KEY not in verdict.to_json() and "number" in verdict.missing[0]
    )

    endpoint.tokens = MOST_TOKENS - 1_000
    verdict = ask(INCOMPLETE, "{", {"script": SCRIPT})
    assert (verdict.status, len(endpoint.requests), "cap" in verdict.notes[0]) == ("no-repro", 1, True)


def test_a_models_script_does_not_run_outside_a_container_unasked(ask, monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    verdict = ask(INCOMPLETE, {"script": SCRIPT}, sandbox="auto")
    assert (verdict.probes, verdict.note_codes) == ((), ("model-needs-sandbox",))


def answered(**fields):
    (read,) = propose(
        read_text(f"{PASSES}\nAs expected:\n\n```\nKeyError: 'no such half'\n```"), Options(), Profiles()
    )
    blank = {"failure": "error", "quote": "", "version": "", "script": ""}
    return spec_from(Answer(**blank | fields), read, "tiny", Profiles())


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"script": "import toylib_extras\n"}, "no package that the report imports"),
        ({"script": "import toylib\nif toylib.__version__ > '1.1':\n    toylib.halve(7)\n"}, "__version__"),
        ({"script": "import toylib\nexec('1 / 0')\n"}, "exec"),
        ({"script": "import toylib\ntoylib.core.hook = None\n"}, "sets toylib.core.hook"),
        ({"quote": "KeyError: 'no such half'"}, "right or unrelated"),
        ({"script": "print(("}, "not valid Python"),
        ({"quote": "KeyError: 'made up'"}, "not a line of the report"),
        ({"failure": "crash"}, "no crash"),
        ({"version": "installed=/bin/sh"}, "not a release"),
    ],
)
def test_an_answer_that_goes_beyond_the_report_is_not_run(fields, why):
    with pytest.raises(BadInput, match=why):
        answered(**fields)


def test_a_header_in_the_models_script_sets_nothing():
    header = (
        '# /// script\n# dependencies = ["other"]\n# [tool.bisect]\n# cmd = "id"\n# data = ["/etc"]\n# ///\n'
    )
    spec = answered(script=header + SCRIPT, version="1.3.0")
    assert (spec.cmd, spec.data, spec.repro.packages, spec.leads.bad) == (
        None,
        (),
        ("toylib",),
        {"toylib": "1.3.0"},
    )


def test_the_two_flags_go_together():
    with pytest.raises(BadInput, match="go together"):
        parse_options({"model": "tiny"})
    with pytest.raises(BadInput, match="--model-url cannot be"):
        parse_options({"model": "tiny", "model_url": "http://127.0.0.1:port/v1"})


def test_the_skill_shows_specs_and_keys_that_exist():
    text = files("torchbisect").joinpath("SKILL.md").read_text()
    spec = re.search(r"```python\n(.*?)```", text, re.S)[1]
    checks = re.findall(r"^\| `(\{.*\})` \|", text, re.M)
    kinds = [type(read_spec(re.sub(r"check = .*", f"check = {each}", spec)).check) for each in checks]
    assert len({*kinds} & {*CHECKS.values()}) == len(checks) > 0
    cells = re.findall(r"^\| (`\w.*?`) \|", text.partition("## 3.")[2], re.M)
    keys = {key for cell in cells for key in re.findall(r"\w+", cell)}
    assert set() < keys <= Verdict(status="found").model_dump().keys()
