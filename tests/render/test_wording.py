import io
import subprocess
from typing import get_args

import pytest
from rich.console import Console

from support.verdicts import BROKE, CULPRIT, FIXED, FOUND, LIKELY, OTHER, PARENT, mark, probe
from torchbisect.render import headline, markdown, progress_display, terminal
from torchbisect.verdict import UNDECIDED, Download, Finding, Progress, ProofCheck, Tally, Verdict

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
            "the reported versions are not supported together.",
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
            found(FIXED, newest=(mark("2.9.0", "bad", "torch"),)),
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
            "Reproduced on torchvision 0.9.0; stopped before finding where it broke. The budget is spent.",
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
        (Verdict(status="inconclusive", reason="No wheel.", stopped="Cut."), "Inconclusive: No wheel."),
        (Verdict(status="inconclusive", stopped="It was stopped."), "Inconclusive: It was stopped."),
        (
            found(LIKELY, FIXED.but(likely=OTHER)),
            "Fixed in torch 1.8.0, likely by 9876fed (not proved); "
            "torchvision broke between 0.8.2 and 0.9.0, likely at abc1234 (not proved).",
        ),
    ],
)
def test_the_headline_answers(verdict, expected):
    assert headline(verdict) == expected


@pytest.mark.parametrize("render", [markdown, shown])
def test_evidence_is_named_for_what_it_is(render):
    assert "Python files into the same wheel" in render(FOUND)
    assert "fails 9 of 20; its parent 0 of 21" in render(FOUND)
    assert "compiled" in render(found(BROKE.but(proved_by="build")))
    undone = render(found(BROKE.but(evidence="revert", proved_by="revert")))
    assert "older bug" in undone
    assert "First bad commit" not in undone
    assert "applied" not in undone
    applied = (probe(CULPRIT, "bad", via="overlay", applied=True),)
    both = render(found(BROKE.but(evidence="revert", proved_by="revert"), probes=applied))
    assert "passes with this commit undone, and the older wheel fails with it applied" in both


@pytest.mark.parametrize("render", [markdown, shown])
def test_a_likely_commit_is_not_shown_as_proved(render):
    texts = {render(found(LIKELY.but(missing_check=check))) for check in get_args(ProofCheck)}
    assert len(texts) == 6
    for text in texts:
        assert "Likely, but not proved" in text and "Missing check: it was not shown that" in text
        assert "First bad commit" not in text and "Evidence" not in text
        assert text.count("Pad before resizing") == text.count("Tidy the padding code") == 1


@pytest.mark.parametrize("render", [markdown, shown])
def test_the_answer_comes_first_then_findings_then_caveats_each_once(render):
    verdict = FOUND.but(
        findings=(BROKE.but(notes=("Twice.",)), FIXED), stopped="Cut.", notes=("Twice.", "Cut.")
    )
    order = [
        "between 0.8.2 and 0.9.0",
        "First bad",
        "Twice.",
        "Fix in torch",
        "Caveats",
        "Cut.",
        "was made for",
    ]
    text = render(verdict)
    assert [text.count(each) for each in order] == [1] * len(order)
    assert sorted(order, key=text.index) == order
    text = render(
        FOUND.but(status="inconclusive", findings=(), newest=(), reason="Noisy.", notes=("Noisy.",))
    )
    assert text.count("Noisy.") == text.count("Reproduced on") == 1


@pytest.mark.parametrize("around", ["It fails with {}.", "({})", "{}'s", "a:{}, b", '"{}"', "{}{}", "x={}"])
def test_a_quoted_message_is_one_code_span_wherever_it_stands(around):
    span = "`KeyError: 'a' is not in <list> (see #12)`"
    text = around.replace("{}", span)
    verdict = Verdict(
        status="inconclusive",
        reason=text,
        notes=(f"A {text}",),
        findings=(RANGE.but(notes=(f"B {text}",)),),
        probes=(probe("1", "bad", reason=text),),
    )
    assert markdown(verdict).count(span) == 4 * around.count("{}")


def test_a_quoted_message_that_is_cut_short_is_still_one_span():
    heading = markdown(Verdict(status="inconclusive", reason=f"It says `{'a = b ' * 900}`.")).splitlines()[0]
    assert heading.count("`") == 2 and heading.endswith("…`")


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


def logged(*verdicts, **options):
    console = Console(file=io.StringIO(), width=200, **options)
    with progress_display(console) as show:
        for verdict in verdicts:
            show(verdict)
    return console.file.getvalue()


def test_a_run_shows_only_what_sets_it_apart_from_runs_of_the_same_versions():
    same = {"as_of": "2021-03-04", "variant": "cpu", "via": "wheel"}
    runs = [
        probe("1", "bad", pins={"numpy": "1.20", "six": "1"}, reason="`ValueError: no`", **same),
        probe("1", "good", pins={"six": "1"}, **same),
        probe("2", "good", python="3.9", **same),
        probe("3", "bad", **same),
        probe("3", "good", backend="eager", **same),
        probe("3", "bad", traced=True, **same),
        probe(CULPRIT, "good", via="overlay", reverted=True, wheels={"torchvision": "3"}),
        probe(CULPRIT, "bad", via="overlay", applied=True, wheels={"torchvision": "2"}, python="3.9"),
    ]
    text = logged(FOUND.but(probes=runs)).replace("torch 1.7.1 + torchvision ", "").replace("  0.0s", "")
    assert text.splitlines() == [
        "bad   1 (numpy 1.20)  `ValueError: no`",
        "good  1 (numpy not pinned)",
        "good  2",
        "bad   3",
        "good  3 (eager backend)",
        "ran   3 (traced)",
        "good  abc1234 (commit undone, in the torchvision 3 wheel, Python 3.8)",
        "bad   abc1234 (commit applied, in the torchvision 2 wheel, Python 3.9)",
    ]
    assert "torchvision 3 (eager backend) |" in markdown(FOUND.but(probes=runs))


def test_a_download_shows_its_bytes_and_time():
    def at(seconds, done=False):
        download = Download(
            name="torch 2.1.0", received=seconds * 10**7, size=7 * 10**8, seconds=seconds, done=done
        )
        return Verdict(status="inconclusive", progress=Progress(stage="releases", download=download))

    assert logged(*map(at, range(1, 40)), at(70, done=True), at(70, done=True)).splitlines() == [
        "downloading torch 2.1.0: 150.0 MB of 700.0 MB in 15s",
        "downloading torch 2.1.0: 300.0 MB of 700.0 MB in 30s",
        "downloaded torch 2.1.0: 700.0 MB in 1m10s",
    ]
    assert "releases; downloading torch 2.1.0: 30.0 MB of 700.0 MB in 3s" in logged(
        at(3), force_terminal=True
    )


@pytest.mark.parametrize(
    ("flag", "flags"),
    [
        ("--bad=2.0", "--bad=other==3 --data=a --bad=2.0"),
        ("--bad=other==4", "--bad=1.0 --data=a --bad=other==4"),
        ("--data=b", "--bad=1.0 --bad=other==3 --data=a --data=b"),
    ],
)
def test_a_suggested_version_replaces_that_of_its_package(flag, flags):
    command = "bisect run r.md --bad=1.0 --bad=other==3 --data=a"
    verdict = Verdict(status="not-reproduced", command=command, next_flags=(flag,))
    assert f"bisect run r.md {flags}\n" in markdown(verdict)
