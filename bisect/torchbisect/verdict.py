"""The answer. `Verdict.to_json` is the stored format, version 1: keys may be added, never changed."""

from typing import Literal

from pydantic import Field, computed_field

from torchbisect.core.values import Hardware, Result, Value

SCHEMA = 1
Change = Literal["regression", "fixed", "never-worked"]
Status = Literal["found", "not-reproduced", "no-repro", "inconclusive"]
ProofCheck = Literal["flips", "same-failure", "did-the-work", "enough", "lasts", "not-a-carrier"]
"""What it takes to name a commit. docs/how-it-works.md explains each."""
CheckResult = Literal["passed", "failed", "not-run"]
UNDECIDED = "it was too close to call"
"""The reason of a run that waits for others to be compared with."""
ONLY_TRACED = "it was only traced"
"""The reason of a run whose numbers tracing has spoilt."""


class Commit(Value):
    hash: str
    subject: str = ""
    author: str = ""
    date: str = ""
    pull_request: int | None = None
    first_release: str | None = None
    picked_from: str | None = None
    """The commit on the main branch of which this one is a cherry-pick."""
    approvers: tuple[str, ...] = ()
    """Who approved its pull request, as its message names them."""


class CodeChange(Value):
    """Lines that change the result. `name` is the function that holds them."""

    path: str
    name: str
    diff: str
    """Unified hunks, from the older code to the newer."""


class Tally(Value):
    """Of `runs` runs that could be judged, `failures` showed the reported failure."""

    label: str
    failures: int
    runs: int


class Finding(Value):
    package: str
    """A package's name, `python`, or `cuda` for the variant."""
    change: Change
    releases: tuple[str | None, str] | None = None
    """Before and after, as is `nightlies`. For `never-worked`, the first is null."""
    nightlies: tuple[str, str] | None = None
    commit: str | None = None
    """Set only when it passed all six checks."""
    evidence: Literal["parent", "revert", "range"] = "range"
    suspects: tuple[str, ...] = ()
    """Unproved guesses, likeliest first."""
    between: tuple[str | None, str] | None = None
    """The narrowest labels known, of whatever kind (release, nightly, variant), for headlines."""
    commit_range: tuple[str, str] | None = None
    """With no `commit`: the change came after the first of these and no later than the second."""
    proved_by: Literal["overlay", "revert", "function", "graft", "build"] | None = None
    commits: dict[str, Commit] = {}
    """Details of `commit` and `suspects`, by hash."""
    repository: str | None = None
    """The project's web address, under which `/commit/HASH` and `/pull/N` are found."""
    counts: tuple[Tally, Tally] | None = None
    """The failing side, then the passing side, of the narrowest boundary."""
    held: dict[str, str] = {}
    """Packages kept at one version while this one moved."""
    notes: tuple[str, ...] = ()
    note_codes: tuple[str, ...] = ()
    """A stable name for each of `notes`, in the same order."""
    likely: str | None = None
    """With no `commit`: one that passed only some of the checks. It is also the first of `suspects`."""
    missing_check: ProofCheck | None = None
    """The first check that `likely` did not pass. A note says why."""
    changes: tuple[CodeChange, ...] = ()
    """What `commit` or `likely` changes that flips the result. With neither, what differs between the wheels."""
    shells: tuple[str, ...] = ()
    """The commands that open a shell on the good side of `releases` or `between`, and on the bad."""
    checks: dict[ProofCheck, CheckResult] = {}
    """How each check of `commit` or `likely` ended."""


class ProbeRecord(Value):
    """One run, judged. A package that is not a plain wheel has its commit as its version."""

    packages: dict[str, str]
    """Versions by name. A package that is not a plain wheel has its commit here."""
    via: Literal["wheel", "overlay", "build", "graft"]
    result: Result
    reason: str = ""
    python: str = ""
    stage: str = ""
    """The stage that asked for it."""
    seconds: float = 0.0
    reverted: bool = False
    """The commit in `packages` was undone on a wheel, not laid over it."""
    applied: bool = False
    """Only the change that the commit in `packages` makes was put into a wheel."""
    functions: tuple[str, ...] = ()
    """Only these definitions were swapped for those of the commit or version in `packages`."""
    reason_code: str = ""
    wheels: dict[str, str] = {}
    """For each package that is not a plain wheel, the version of the wheel that was changed."""
    as_of: str = ""
    """The day as of which the dependencies were resolved."""
    pins: dict[str, str] = {}
    """The reporter's versions of other packages that were asked for."""
    variant: str = ""
    backend: str | None = None
    """The `torch.compile` backend that was forced."""
    passes: tuple[str, int] | None = None
    """A subsystem of the compiler, and how many of its applications were allowed."""
    traced: bool = False
    """It was run to record the code that it executes, and counts toward no result."""
    installed: str | None = None
    """The interpreter of the environment, if that existed already."""


class Mark(Value):
    """A version that was tried, and how it came out."""

    package: str
    version: str
    result: Result
    reason: str = ""
    nightly: bool = False
    reason_code: str = ""


class Readings(Value):
    package: str
    version: str
    result: Result
    amounts: tuple[float, ...]
    """One for each run."""


class Measured(Value):
    """The numbers behind a slowdown or a metric, package by package and oldest first, with nightlies last."""

    what: str
    unit: str
    better: Literal["higher", "lower"]
    versions: tuple[Readings, ...]


class Download(Value):
    """The wheels that a probe is waiting for."""

    name: str
    """The version that they are for, such as `torch 2.1.0`."""
    received: int
    size: int | None = None
    seconds: float
    done: bool = False


class Progress(Value):
    stage: str
    doing: str = ""
    steps_left: int | None = None
    download: Download | None = None


class Verdict(Value):
    """Every string may hold text from a report, a run or a commit message: renderers must escape it."""

    schema_version: int = Field(default=SCHEMA, alias="schema")
    status: Status
    findings: tuple[Finding, ...] = ()
    probes: tuple[ProbeRecord, ...] = ()
    reported: dict[str, str] = {}
    """The versions on which the report was tried."""
    reproduced: bool = False
    newest: tuple[Mark, ...] = ()
    """The newest release, then the newest nightly, as far as they were tried."""
    tried: tuple[Mark, ...] = ()
    """Releases and nightlies that ran, package by package and oldest first."""
    unsupported: str | None = None
    """A sentence, when the reported packages were never meant to go together."""
    matched: str | None = None
    """The failure that counted as the bug."""
    backend: str | None = None
    """For a `torch.compile` bug, the first of `eager`, `aot_eager` and `inductor` to show it."""
    compiler_subsystem: str | None = None
    """For a bug that takes Inductor: the part of the compiler without which it goes."""
    compiler_pass: str | None = None
    """The application of that part with which it appears, as PyTorch's compiler bisector describes it."""
    only_a_change: bool = False
    """Nothing said what is right, so the findings show a change in output and not a fault."""
    reason: str | None = None
    """A sentence on why the status is not `found`."""
    missing: tuple[str, ...] = ()
    """What to ask the reporter for."""
    needs_device: str | None = None
    """The device that the repro needs and this machine lacks."""
    stopped: str | None = None
    """Why the investigation ended early (budget, signal, fault). The same command resumes it."""
    notes: tuple[str, ...] = ()
    script: str | None = None
    edits: tuple[str, ...] = ()
    """How `script` differs from the reporter's text."""
    environment: dict[str, str] = {}
    """Python and every package of the run on the reported versions."""
    sandbox: str | None = None
    machine: Hardware | None = None
    differences: tuple[str, ...] = ()
    """How this machine differs from the reporter's, a phrase each."""
    command: str | None = None
    """The command line that repeats this investigation."""
    next_flags: tuple[str, ...] = ()
    """Flags (`--good=VERSION`) that would take an unfinished answer further; capitals are for the user."""
    progress: Progress | None = None
    """Set while the investigation is still going."""
    reason_code: str | None = None
    stopped_code: str | None = None
    note_codes: tuple[str, ...] = ()
    """A stable name for each of `notes`, as `reason_code` is for `reason` and `stopped_code` for `stopped`."""
    shrunk: str | None = None
    """A smaller script that fails in the same way."""
    fix: str | None = None
    """The change that `verify` was asked about."""
    fixes: bool | None = None
    """Whether the repro fails without `fix` and passes with it. Null where that could not be told."""
    spec: str | None = None
    """What ran and what counted as the failure, as a script that `bisect run` obeys."""
    check: str | None = None
    """The line of `spec` that has its check."""
    other_specs: tuple[str, ...] = ()
    """Other readings of the report, between which and `spec` the runs could not choose."""
    model: str | None = None
    """The language model that proposed `spec`, if one did."""
    model_diff: str | None = None
    """What it changed in the report's script."""
    measured: Measured | None = None
    """The numbers behind a slowdown or a metric."""

    @property
    def newest_release(self) -> Mark | None:
        """`try` puts the one version that it was given into `newest`, whatever its age."""
        is_a_try = any(each.stage == "try" for each in self.probes)
        return None if is_a_try else next((each for each in self.newest if not each.nightly), None)

    @property
    def is_on_another_device(self) -> bool:
        """The runs were on the CPU in place of the report's device, of which their passes say nothing."""
        return "reproduced-on-cpu" in self.note_codes

    @computed_field  # type: ignore[prop-decorator]
    @property
    def newest_release_affected(self) -> bool | None:
        """Null if that is not known. False takes a pass there, and the failure on another version."""
        mark = self.newest_release
        if not mark or mark.result == "skip" or self.only_a_change or (self.matched and not self.reproduced):
            return None
        return (
            True
            if mark.result == "bad"
            else False
            if self.reproduced and not self.is_on_another_device
            else None
        )

    def to_json(self) -> str:
        return self.model_dump_json(by_alias=True, indent=2)

    @property
    def exit_code(self) -> int:
        if self.fix:
            return 0 if self.fixes else 1
        return 0 if self.status in ("found", "not-reproduced") else 1
