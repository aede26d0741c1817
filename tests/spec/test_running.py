import json

import pytest

from support.specs import checking, spec_text
from support.toy import FAILS, REPORT, SCRIPT, WORKS, claims, report_of
from torchbisect.engine import Control, investigate
from torchbisect.spec import read_spec

RAISES = '{ raises = "ValueError" }'
BROKE = {("toylib", "regression", "1.1.0", "1.2.0")}
ROUNDS = "def halve(number):\n    return number // 2\n"
WARNS = "import warnings\ndef halve(number):\n    warnings.warn('odd sizes are rounded')\n    return 3.5\n"


def verdict_of(bisect, *words):
    return json.loads(bisect(*words, "--json")[1])


def boundaries(verdict):
    return {(each["package"], each["change"], *each["releases"]) for each in verdict["findings"]}


@pytest.mark.parametrize(
    ("core", "outcome", "check"),
    [
        (FAILS, "```\nValueError: cannot split 7 into equal parts\n```", 'raises = "ValueError"'),
        (
            WARNS,
            "```\nrepro.py:3: UserWarning: odd sizes are rounded\n```",
            'warns = "odd sizes are rounded"',
        ),
        (
            ROUNDS,
            "Output:\n\n```\n3\n```\n\nExpected output:\n\n```\n3.5\n```",
            'prints = "3", instead_of = "3.5"',
        ),
    ],
    ids=["error", "warning", "value"],
)
def test_the_extracted_spec_and_the_verdicts_own_give_the_reports_answer(world, bisect, core, outcome, check):
    world.library(core=lambda commit: core if commit >= 13 else WORKS)
    world.file("report.md", report_of(outcome=outcome))
    first = verdict_of(bisect, "run", "report.md", "--until=releases")
    requests = len(world.index.requests)
    extracted = bisect("extract", "report.md", "--spec")[1]
    assert len(world.index.requests) == requests
    for text in (extracted, first["spec"]):
        assert check in text and text.endswith(SCRIPT)
        again = verdict_of(bisect, "run", world.file("spec.py", text), "--until=releases")
        assert boundaries(again) == boundaries(first) == BROKE
        # The header is no part of what runs, so correcting it costs no run.
        assert again["probes"][0]["seconds"] == first["probes"][0]["seconds"] or core == WARNS


def test_a_missing_error_is_proved_and_a_program_can_give_the_spec_itself(world):
    toy = world.library(broken=range(13))
    spec = read_spec(checking('{ should_raise = "ValueError" }'))
    verdict = investigate(spec, world.options(repo=[toy.repo_flag]), Control()).verdict
    assert (claims(verdict), verdict.findings[0].commit) == (BROKE, toy.commits[13])
    assert verdict.differences == ()


@pytest.mark.parametrize(
    ("check", "good"),
    [
        ('{ differs_from = "good" }', 'good = "1.0.0"'),
        (r"{ measures = '[\d.]+', better = 'higher' }", ""),
    ],
)
def test_a_stated_reference_or_direction_makes_a_fault_and_not_just_a_change(world, bisect, check, good):
    world.library(
        core=lambda commit: (
            WORKS if commit < 13 else f"def halve(number):\n    return {1 - commit // 30 / 2}\n"
        )
    )
    verdict = verdict_of(bisect, "run", world.file("spec.py", checking(check, good)), "--until=releases")
    assert (boundaries(verdict), verdict["only_a_change"]) == (BROKE, False)


@pytest.mark.parametrize(
    ("bad", "offered"),
    [
        ("1.2.0", '{ raises = "ValueError", message = "cannot split 7 into equal parts" }'),
        ("1.1.0", '{ prints = "3.5" }'),
    ],
)
@pytest.mark.parametrize("command", ["run", "try"])
def test_a_check_that_does_not_match_is_answered_with_one_that_would(world, bisect, command, bad, offered):
    world.library(broken=range(13, 40))
    world.file("spec.py", checking('{ raises = "KeyError" }', bad=bad))
    out = bisect(command, "spec.py", f"--on={bad}" if command == "try" else "--runs=1")[1]
    assert f"check = {offered}" in out and "Reproduced" not in out and "Unlike the report" not in out


def test_flags_write_a_spec_and_take_the_place_of_its_keys(world, bisect):
    world.file("save.py", "import toylib\n")
    world.file("data/a.txt", "7")
    flags = [
        "--bad=1.3.0",
        "--match=split",
        "--env=OMP_NUM_THREADS=2",
        "--env=TOKEN=s3cr3t-value",
        "--data=data",
    ]
    flags += ["--with=helper<2", "--before=save.py", "--before-on=toylib==1.0.0", "--timeout=2m"]
    text = bisect("extract", "report.md", "--spec", *flags)[1]
    spec = read_spec(text)
    assert (spec.bad, spec.check.matches, spec.timeout) == (("toylib==1.3.0",), "split", 120)
    assert (spec.env, spec.with_, spec.before) == (
        ("OMP_NUM_THREADS=2", "TOKEN=***"),
        ("helper<2",),
        "import toylib\n",
    )
    world.file("spec.py", text)
    code, _, err = bisect("run", "spec.py")
    assert code == 2 and "--env TOKEN=VALUE" in err
    changed = read_spec(
        bisect("extract", "spec.py", "--spec", "--bad=1.4.0", "--env=TOKEN=0", "--with=helper==1")[1]
    )
    assert (changed.bad, changed.env, changed.with_) == (
        ("toylib==1.4.0",),
        ("OMP_NUM_THREADS=2", "TOKEN=0"),
        ("helper==1",),
    )


def test_a_checkout_and_its_command_go_round(world, bisect):
    world.library(broken=range(13, 40))
    world.file("app/check.py", SCRIPT)
    flags = [f"--project={world.folder / 'app'}", "--cmd=python check.py", "--package=toylib", "--bad=1.2.0"]
    world.file("spec.py", bisect("extract", "--spec", *flags)[1])
    assert boundaries(verdict_of(bisect, "run", "spec.py", "--until=releases")) == BROKE


@pytest.mark.parametrize("path", ["/etc/hostname", "../outside", ".env", "link"])
def test_a_spec_takes_no_file_that_a_script_could_not(world, bisect, path):
    world.file(".env", "A=1")
    (world.folder / "link").symlink_to("/etc/hostname")
    code, _, err = bisect("run", world.file("spec.py", checking(RAISES, f'data = ["{path}"]')))
    assert code == 2 and "give it with --data" in err


def test_a_secret_in_a_specs_variables_is_not_shown(world, bisect):
    world.library()
    script = "import os, toylib\nraise ValueError(os.environ['KEY'])\n"
    world.file("spec.py", checking(RAISES, 'env = { KEY = "s3cr3t-value" }', script=script))
    code, out, err = bisect("try", "spec.py", "--on=1.2.0", "--json")
    assert code == 0 and "ValueError: ***" in out and "s3cr3t" not in out + err


def test_a_spec_inside_a_report_gives_its_check_and_nothing_that_a_report_cannot(world):
    world.library(broken=range(13))
    text = checking('{ should_raise = "ValueError" }', 'cmd = "false"', 'data = ["/etc"]')
    verdict = world.run(f"# It accepts odd numbers\n\n```python\n{text}```\n", until="releases")
    assert claims(verdict) == BROKE
    assert "left out the keys cmd, data, which a report cannot set" in verdict.edits


def test_verify_and_shrink_take_a_spec(world, bisect):
    toy = world.library(broken=range(13, 27))
    world.file("spec.py", checking(RAISES, script=f"import json\njson.dumps(1)\n{SCRIPT}"))
    assert verdict_of(bisect, "verify", "spec.py", f"--fix={toy.commits[27]}", f"--repo={toy.repo_flag}")[
        "fixes"
    ]
    assert bisect("shrink", "spec.py")[1] == "import toylib\ntoylib.halve(7)\n"


def test_with_no_check_any_failure_counts_and_the_verdict_says_which(world):
    world.library(broken=range(13, 40))
    verdict = world.run(spec_text('bad = "1.2.0"'), until="releases")
    assert claims(verdict) == BROKE and read_spec(verdict.spec).check.raises == "ValueError"


def test_a_package_that_is_not_allowed_stays_so_in_a_spec(world):
    world.library(broken=range(13, 40))
    verdict = world.run(checking(RAISES, 'with = ["helper"]'), allow_package=["toylib"])
    assert verdict.reason_code == "package-not-allowed"
    assert world.run(REPORT, allow_package=["toylib"], until="releases").reproduced


def test_no_part_of_a_secret_gets_into_the_check_that_is_written(world):
    world.library()
    script = "import os, toylib\nraise ValueError(f'bad token {os.environ[\"TOKEN\"]} given')\n"
    verdict = world.run(
        spec_text('bad = "1.2.0"', script=script), env=["TOKEN=CorrectHorse20241231"], until="releases"
    )
    assert verdict.check == 'check = { raises = "ValueError", message = "bad token" }'
    assert "Horse" not in verdict.to_json()


def test_a_masked_command_is_refused(world, bisect):
    code, _, err = bisect("run", world.file("spec.py", checking(RAISES, 'cmd = "python repro.py --key ***"')))
    assert code == 2 and "stands for a secret" in err


@pytest.mark.parametrize(
    ("core", "check", "script"),
    [
        (FAILS, RAISES, "import toylib\n\ndef test_half():\n    toylib.halve(7)\n"),
        (WARNS.replace("rounded'", "rounded', DeprecationWarning"), '{ warns = "odd sizes" }', SCRIPT),
    ],
    ids=["a test that nothing calls", "a warning that Python hides"],
)
def test_a_failure_that_a_bare_run_would_not_show_is_found(world, core, check, script):
    world.library(core=lambda commit: core if commit >= 13 else WORKS)
    assert claims(world.run(checking(check, script=script), until="releases")) == BROKE


def test_keys_that_lack_their_table_are_not_passed_over(world, bisect):
    code, _, err = bisect("run", world.file("spec.py", checking(RAISES).replace("# [tool.bisect]\n", "")))
    assert code == 2 and "move it below [tool.bisect]" in err
