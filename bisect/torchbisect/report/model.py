"""What a report says."""

from datetime import date
from typing import Literal

from torchbisect.core.probe import SCRIPT
from torchbisect.core.values import Frame, Hardware, Raised, Value
from torchbisect.projects.locks import Lock

SymptomKind = Literal["exception", "crash", "wrong-result", "hang", "slow", "memory", "warning", "none"]

NO_SCRIPT = "a script that shows the problem"
FROM_LATER = "took the script from a later comment of the reporter's"
FROM_ANOTHER = "took the script from another person's comment"
"""Two of a repro's `edits`, which say that it is not the opening post's."""


class Repro(Value):
    """One plausible script, ready to be saved as `repro.py`."""

    script: str
    edits: tuple[str, ...] = ()
    """Every change made to the reporter's text, such as "added import torch"."""
    command: tuple[str, ...] = ("python", SCRIPT)
    variables: dict[str, str] = {}
    packages: tuple[str, ...] = ()
    """Normalised names of the distributions that the script and its command need, torch included."""
    requirements: tuple[str, ...] = ()
    """Name-and-version requirements from a PEP 723 header; never URLs or paths."""


class Stated(Value):
    """Output as the reporter gives it: a pasted block, an inline span, or the values in a sentence."""

    text: str
    place: Literal["anywhere", "first", "last"] = "anywhere"
    """`last` for "the last number should be ...", and likewise `first`."""


class Logged(Value):
    """What `TORCH_LOGS` shows of the failure."""

    artifact: str
    lines: tuple[str, ...] = ()
    """Empty when the report only says it in words."""


class Symptom(Value):
    kind: SymptomKind = "none"
    raised: Raised | None = None
    """The last exception shown (also when a failed comparison makes the kind `wrong-result`), or the
    warning when the kind is `warning`."""
    signal: str | None = None
    """For a crash, such as SIGSEGV, when the report tells which."""
    actual: tuple[Stated, ...] = ()
    expected: tuple[Stated, ...] = ()
    intermittent: bool = False
    has_other_trouble: bool = False
    """Beside its error, the report states values or speaks of another kind of failure."""
    factor: float | None = None
    """How many times slower or larger the reporter says it became."""
    logged: Logged | None = None
    complaint: str = ""
    """The reporter's words and output, less what they call right. An error that is quoted here is the failure."""
    names: tuple[str, ...] = ()
    """The title's words and the identifiers in the prose, in lower case. They tie an unquoted error to the report."""


class Sighting(Value):
    """The frames that one person pasted, with the versions that person claims to have run."""

    author: str
    by_reporter: bool
    frames: tuple[Frame, ...]
    claimed: dict[str, str] = {}
    raised: bool = True
    """False when the frames come from warnings, so that the last one is not where anything failed."""


class Leads(Value):
    """What was read from a report's words. Any of it may be a misreading, so runs have the last word.

    Package names are normalised. Versions are as written, less `v` and `+local`.
    """

    title: str = ""
    is_from_a_report: bool = False
    """False for a script, a spec or a command by itself, which has no reporter to differ from."""
    bad: dict[str, str] = {}
    good: dict[str, str] = {}
    """`bad` and `good` hold the packages that have a profile, and any other package that the script
    imports and of which the report says that a version fails or works."""
    named: dict[str, tuple[str, ...]] = {}
    """Every version of those packages that the report names, on either side or on none."""
    installed: dict[str, str] = {}
    """The versions of `bad`'s packages that the reporter had together, where the report lists them.
    `bad` holds each package's earliest failing version, and those need not make a pair."""
    built_from: dict[str, str] = {}
    """The commit, perhaps abbreviated, of a package in `bad` that was built from source."""
    mentioned: dict[str, str] = {}
    """Versions that a sentence gives for names that may not be packages at all."""
    latest_bad: dict[str, str] = {}
    """Each package's latest version of which the reporter says that it fails."""
    locks: tuple[Lock, Lock] | None = None
    """Two pasted lock files: the one that seems to work, then the other."""
    python: str | None = None
    device: Literal["cpu", "cuda", "mps", "other"] = "cpu"
    variant: str | None = None
    """The reporter's build of torch, such as `cpu` or `cu121`."""
    hardware: Hardware = Hardware()
    symptom: Symptom = Symptom()
    sightings: tuple[Sighting, ...] = ()
    rivals: tuple[Symptom, ...] = ()
    """Other readings of the symptom, likeliest first."""
    wanted_errors: tuple[str, ...] | None = None
    """Set if the report may be about an error that went missing: the classes that it names, if any."""
    corrections: tuple[Repro, ...] = ()
    """The script as the reporter's later comments have it, the latest first."""
    other_scripts: tuple[Repro, ...] = ()
    """Scripts that nobody called the repro."""
    is_a_guess: bool = False
    """The spec goes beyond the report, so only a failure that the report describes counts, and no pass does."""
    is_a_correction: bool = False
    is_only_offered: bool = False
    """Even the reported failure would not show that this guess is meant, so the verdict only shows it."""
    text: str = ""
    """The whole thread, for a language model to read. Empty where the user has given the script."""
    model: str = ""
    """The language model that proposed the spec, if one did."""
    model_diff: str = ""
    """What it changed in the report's script."""


class Report(Leads):
    repros: tuple[Repro, ...] = ()
    """Likeliest first. Empty when there is nothing to run."""
    missing: tuple[str, ...] = ()
    """With nothing to run, the one thing that is missing, as a noun phrase."""
    awaiting_files: tuple[Repro, ...] = ()
    """Scripts that lack nothing but a data file. They can run when `--before` writes that file."""
    links: tuple[str, ...] = ()
    """Gists and attached Python files that may hold the script."""
    day: date | None = None
    """When it was written, if that is known."""
    pins: dict[str, str] = {}
    """The reporter's versions of all other packages."""
    fetched: bool = False
    """Some of the text came over the network, so it may only run in a container unless the user insists."""
    spec: str = ""
    """The text of a spec that the user gave in place of the report's script."""
