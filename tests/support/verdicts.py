"""Verdicts to render."""

from torchbisect.core.values import Hardware
from torchbisect.verdict import Commit, Finding, Mark, ProbeRecord, Tally, Verdict

CULPRIT, PARENT, OTHER = "abc1234" + "0" * 33, "def5678" + "1" * 33, "9876fed" + "2" * 33

BROKE = Finding(
    package="torchvision",
    change="regression",
    releases=("0.8.2", "0.9.0"),
    commit=CULPRIT,
    evidence="parent",
    proved_by="overlay",
    repository="https://github.com/pytorch/vision",
    commits={
        CULPRIT: Commit(
            hash=CULPRIT,
            subject="Pad before resizing (#321)",
            author="author",
            date="2021-01-05",
            pull_request=321,
            first_release="0.9.0",
        ),
        OTHER: Commit(hash=OTHER, subject="Tidy the padding code (#300)", pull_request=300),
    },
    counts=(Tally(label="abc1234", failures=9, runs=20), Tally(label="its parent", failures=0, runs=21)),
    held={"torch": "1.7.1"},
)
LIKELY = BROKE.but(
    commit=None,
    evidence="range",
    proved_by=None,
    likely=CULPRIT,
    missing_check="enough",
    suspects=(CULPRIT, OTHER),
    notes=("With it applied, 0.8.2 stops at `ImportError: cannot import name 'pad' from functional`.",),
)
FIXED = Finding(package="torch", change="fixed", releases=("1.7.1", "1.8.0"))


def mark(version, result, package="torchvision", **more):
    return Mark(package=package, version=version, result=result, **more)


def probe(version, result, **more):
    packages = {"torch": "1.7.1", "torchvision": version}
    return ProbeRecord(**{"packages": packages, "via": "wheel", "result": result, "python": "3.8", **more})


FOUND = Verdict(
    status="found",
    findings=(BROKE, FIXED),
    probes=(
        probe("0.9.0", "bad", stage="reproduce", seconds=2.1),
        probe("0.8.2", "good", stage="releases", seconds=1.9),
        probe(OTHER, "skip", stage="commits", via="overlay", reason="ImportError: no module named six"),
        probe(CULPRIT, "bad", stage="confirm", via="overlay", seconds=2.0),
        probe(CULPRIT, "bad", stage="confirm", via="overlay", seconds=2.2),
        probe(PARENT, "good", stage="confirm", via="overlay", seconds=2.0),
    ),
    reported={"torch": "1.7.1", "torchvision": "0.9.0"},
    reproduced=True,
    newest=(mark("2.9.0", "good", "torch"),),
    tried=(
        *(mark(version, "good") for version in ("0.6.0", "0.7.0", "0.8.1", "0.8.2")),
        mark("0.9.0", "bad"),
        mark("1.7.1", "bad", "torch"),
        mark("1.8.0", "good", "torch"),
        mark("2.9.0", "good", "torch"),
    ),
    unsupported="torchvision 0.9.0 was made for torch 1.8.0, not 1.7.1.",
    matched="ValueError: padding must not be negative",
    script="import torchvision\n\ntorchvision.transforms.Pad(-1)\n",
    edits=("added import torchvision",),
    environment={"python": "3.8", "torch": "1.7.1", "torchvision": "0.9.0", "numpy": "1.20.1"},
    sandbox="docker",
    machine=Hardware(os="Linux", architecture="x86_64", cpu="AMD EPYC 7763"),
    command="bisect run owner/repo#7",
)
