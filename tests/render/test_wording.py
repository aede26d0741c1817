import io
import subprocess

import pytest
from rich.console import Console

from support.verdicts import BROKE, CULPRIT, CURED, FOUND, OTHER, PARENT, mark, probe
from torchbisect.render import headline, markdown, progress_display, terminal
from torchbisect.verdict import UNDECIDED, Finding, Progress, Tally, Verdict

RANGE = BROKE.but(commit=None, evidence="range", proved_by=None, counts=None)
NIGHTLY = "0.30.0.dev20260101"
REPORTED = {"torchvision": "0.9.0"}


def found(*findings, newest=(), **more):
    fields = {"status": "found", "reproduced": True, "reported": REPORTED, **more}
    return Verdict(findings=findings, newest=newest, **fields)


def shown(verdict, width=200):
    console = Console(file=io.StringIO(), width=width)
    console.print(terminal(verdict))
    return console.file.getvalue()


@pytest.mark.parametrize(
    ("verdict", "expected"),
    [
        (
            FOUND,
            "Fixed in torch 1.8.0; torchvision broke between 0.8.2 and 0.9.0, at abc1234; "
            "the reported pair is unsupported.",
        ),
        (
            found(RANGE, newest=(mark("0.29.0", "bad"), mark(NIGHTLY, "skip", nightly=True))),
            "Still fails on torchvision 0.29.0; torchvision broke between 0.8.2 and 0.9.0.",
        ),
        (
            found(newest=(mark("0.29.0", "bad"), mark(NIGHTLY, "good", nightly=True))),
            f"Already fixed: passes on torchvision nightly {NIGHTLY}, still fails on torchvision 0.29.0.",
        ),
        (
            found(CURED, newest=(mark("2.9.0", "bad", "torch"),)),
            "Fixed in torch 1.8.0, but fails on torch 2.9.0.",
        ),
        (
            found(Finding(package="torch", change="never-worked", releases=(None, "1.0.0"))),
            "Reproduced on torchvision 0.9.0; no working torch was found, back to 1.0.0.",
        ),
        (
            found(RANGE, only_a_change=True),
            "The output changed, which may not be a fault; "
            "torchvision changed the output between 0.8.2 and 0.9.0.",
        ),
        (
            found(status="inconclusive", stopped="The budget is spent."),
            "Reproduced on torchvision 0.9.0; stopped before finding where it broke.",
        ),
        (
            Verdict(status="not-reproduced", reported=REPORTED, newest=(mark("0.29.0", "good"),)),
            "Does not reproduce on torchvision 0.9.0 or torchvision 0.29.0.",
        ),
        (
            Verdict(status="not-reproduced", reported=REPORTED, newest=(mark("0.29.0", "bad"),)),
            "Does not reproduce on torchvision 0.9.0, but fails on torchvision 0.29.0.",
        ),
        (Verdict(status="no-repro", missing=("a script",)), "Nothing to run. Missing: a script."),
        (
            Verdict(status="inconclusive", needs_device="cuda"),
            "This needs a CUDA GPU, which this machine lacks.",
        ),
        (Verdict(status="inconclusive"), "Inconclusive."),
    ],
)
def test_the_headline_answers(verdict, expected):
    assert headline(verdict) == expected


@pytest.mark.parametrize("render", [markdown, shown])
def test_evidence_is_named_for_what_it_is(render):
    assert "laid over one wheel" in render(FOUND)
    assert "fails 9 of 20; its parent 0 of 21" in render(FOUND)
    assert "compiled" in render(found(BROKE.but(proved_by="build")))
    undone = render(found(BROKE.but(evidence="revert", proved_by="revert")))
    assert "older bug" in undone
    assert "First bad commit" not in undone


def test_a_suspect_is_never_shown_as_the_answer():
    verdict = found(RANGE.but(suspects=(OTHER,), commit_range=(PARENT, CULPRIT)))
    open_part, _, folded = markdown(verdict).partition("<details>")
    assert OTHER[:7] not in open_part
    assert "No single commit is proved" in open_part
    assert folded.startswith("<summary>Unproved suspects")
    assert "Tidy the padding code" in folded


def test_links_leave_no_cross_reference():
    text = markdown(FOUND)
    assert f"(https://github.com/pytorch/vision/commit/{CULPRIT})" in text
    assert "(https://redirect.github.com/pytorch/vision/pull/321)" in text
    assert "#321" not in text


def test_an_unfinished_answer_ends_with_the_next_command():
    verdict = FOUND.but(status="inconclusive", next_flags=("--match=no such",))
    assert markdown(verdict).endswith("bisect run owner/repo#7 '--match=no such'\n```\n")
    assert markdown(verdict, next_command=lambda flags: f"/x {flags[0]}").endswith(
        "/x --match=no such\n```\n"
    )
    assert markdown(FOUND).endswith("</details>\n")


@pytest.mark.parametrize("width", [30, 47, 80])
def test_a_command_copied_from_a_narrow_terminal_still_runs(width):
    flags = ("--match=" + "it's at::Tensor \\d+ " * 6, "--good=" + "1" * 90, '--cmd=say "a b" $HOME')
    verdict = Verdict(status="inconclusive", command="printf '%s\\n'", next_flags=flags)
    copied = shown(verdict, width).partition("To go further:\n")[2]
    assert subprocess.check_output(["sh", "-c", copied], text=True).splitlines() == list(flags)


@pytest.mark.parametrize("limit", [65_000, 9_000, 2_000, 300])
def test_a_huge_verdict_fits_and_keeps_its_answer(limit):
    verdict = FOUND.but(
        probes=tuple(probe(f"0.{n}.0", "skip", reason="é" * 300) for n in range(700)),
        script="`" * 100_000,
        matched="🟥" * 50_000,
        stopped="The budget is spent.",
    )
    text = markdown(verdict, limit=limit)
    assert len(text.encode()) <= limit
    assert "broke between 0.8.2 and 0.9.0" in text.splitlines()[0]
    assert text.count("<details>") == text.count("</details>")
    if limit == 65_000:
        assert "0.699.0" in text
        assert "are left out here" in text


@pytest.mark.parametrize("on_terminal", [False, True])
def test_progress_shows_each_run_once(on_terminal):
    console = Console(file=io.StringIO(), force_terminal=on_terminal, width=120)
    going = FOUND.but(progress=Progress(stage="commits", steps_left=3))
    with progress_display(console) as show:
        for count in (1, 1, 3):
            show(going.but(probes=FOUND.probes[:count]))
    text = console.file.getvalue()
    assert [text.count(f"{stage}: torch") for stage in ("reproduce", "releases", "confirm")] == [1, 1, 0]
    assert ("about 3 steps left" in text) == on_terminal
    assert "about 3 steps left" in markdown(going)


def test_progress_does_not_call_a_run_that_awaits_comparison_a_skip():
    console = Console(file=io.StringIO(), width=120)
    with progress_display(console) as show:
        show(FOUND.but(probes=[probe("1", "skip", reason=reason) for reason in (UNDECIDED, "no wheel")]))
    assert [line.split()[0] for line in console.file.getvalue().splitlines()] == ["ran", "skip"]


def test_counts_name_commits_by_their_short_hashes():
    counts = (
        Tally(label="b" * 39 + "1", failures=2, runs=2),
        Tally(label="1" + "a" * 39, failures=0, runs=3),
    )
    assert "Runs: bbbbbbb fails 2 of 2; 1aaaaaa fails 0 of 3." in shown(found(RANGE.but(counts=counts)))
