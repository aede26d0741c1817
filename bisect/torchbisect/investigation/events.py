"""What stages learn, as frozen values. The verdict is a fold over them, and `render.notes` has the words."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from torchbisect.core.probe import Candidate, Run
from torchbisect.core.values import Hardware
from torchbisect.investigation.points import Edge, Point
from torchbisect.investigation.tester import Tested
from torchbisect.judge.judgement import Judgement, Signature
from torchbisect.report.model import Repro
from torchbisect.spec import Spec
from torchbisect.verdict import CheckResult, CodeChange, Commit, Download, Mark, ProofCheck, Status, Tally

Method = Literal["overlay", "revert", "function", "graft", "build"]


@dataclass(frozen=True)
class Note:
    """Something to tell the reader. `code` is stable, and names its sentence."""

    code: str
    facts: Mapping[str, object]


def note(code: str, **facts: object) -> Note:
    return Note(code, facts)


@dataclass
class Rejected(Exception):
    """A flag turned out to be wrong."""

    why: Note


@dataclass
class Inconclusive(Exception):
    """The investigation cannot go on, through no fault of the flags or the machine."""

    why: Note


@dataclass(frozen=True)
class Entered:
    stage: str


@dataclass(frozen=True)
class Doing:
    what: Note
    steps_left: int | None = None


@dataclass(frozen=True)
class Building:
    """A wait long enough to be announced even where progress is not shown."""

    what: Note


@dataclass(frozen=True)
class Probed:
    """A run ended, or was judged anew."""

    tested: Tested
    judgement: Judgement


@dataclass(frozen=True)
class Tried:
    """A release or nightly has a result. `order` is its place among its package's."""

    point: Point
    mark: Mark
    order: tuple[object, ...]
    signature: Signature | None = None
    runs: tuple[Run, ...] = ()


@dataclass(frozen=True)
class Started:
    sandbox: str
    machine: Hardware


@dataclass(frozen=True)
class Prepared:
    """The script, and once it has run, the environment in which it did."""

    repro: Repro
    candidate: Candidate | None = None
    versions: Mapping[str, str] | None = None


@dataclass(frozen=True)
class Specified:
    """The spec, with as much as runs have settled of what its reader guessed."""

    spec: Spec


@dataclass(frozen=True)
class Proposed:
    """Another reading of the report, which runs have neither accepted nor ruled out."""

    spec: Spec


@dataclass(frozen=True)
class Rewritten:
    """A language model proposed the spec. `diff` is what it changed in the report's script."""

    model: str
    diff: str


@dataclass(frozen=True)
class Lacks:
    """The one thing that the reporter could add, as a noun phrase."""

    what: str


@dataclass(frozen=True)
class NeedsDevice:
    device: str
    machine: Hardware


@dataclass(frozen=True)
class Matched:
    description: str
    reproduced: bool
    """False while it takes another version's output or timing to show that anything is wrong."""


@dataclass(frozen=True)
class OnlyAChange:
    """Nothing says which output is right."""


@dataclass(frozen=True)
class Newest:
    marks: tuple[Mark, ...]
    doubts: Mapping[Mark, Note] = field(default_factory=dict)
    """Why a pass is not known to be a fix."""


@dataclass(frozen=True)
class Unsupported:
    why: Note


@dataclass(frozen=True)
class Backend:
    name: str


@dataclass(frozen=True)
class CompilerPass:
    subsystem: str
    name: str


@dataclass(frozen=True)
class Shrunk:
    script: str


@dataclass(frozen=True)
class Verified:
    fix: str
    fixes: bool | None


@dataclass(frozen=True)
class Suggested:
    flag: str


@dataclass(frozen=True)
class Concluded:
    """The status if nothing is found."""

    status: Status
    why: Note | None = None


@dataclass(frozen=True)
class Interrupted:
    why: Note


@dataclass(frozen=True)
class Bracketed:
    """The range that the search under way has reached, or None when it came to nothing."""

    edge: Edge | None


@dataclass(frozen=True)
class NeverWorked:
    first: Point
    why: Note


@dataclass(frozen=True)
class Found:
    """A boundary between two wheels. `leads` puts it before findings that were made earlier."""

    edge: Edge
    counts: tuple[Tally, Tally]
    held: Mapping[str, str]
    leads: bool = False
    sides: tuple[Candidate, ...] = ()
    """The good one, then the bad."""


@dataclass(frozen=True)
class Refuted:
    """Later runs contradict the finding that was `Found` at `edge`."""

    edge: Edge


@dataclass(frozen=True)
class NarrowedToNightlies:
    """`edge` is None when the nightlies' boundary turned out not to last."""

    edge: Edge | None
    counts: tuple[Tally, Tally]


@dataclass(frozen=True)
class Recounted:
    """The boundary's two sides have run again."""

    counts: tuple[Tally, Tally]


@dataclass(frozen=True)
class BlameMoved:
    package: str
    releases: tuple[str, str] | None
    notes: tuple[Note, ...]


@dataclass(frozen=True)
class Suspected:
    """`commit_range` is what runs support. With `missing`, the first suspect passed the other checks."""

    suspects: tuple[Commit, ...]
    commit_range: tuple[str, str] | None = None
    missing: ProofCheck | None = None
    checks: Mapping[ProofCheck, CheckResult] = field(default_factory=dict)


@dataclass(frozen=True)
class Named:
    commit: Commit
    method: Method
    counts: tuple[Tally, Tally]
    sides: tuple[Candidate, ...] = ()
    """The environments that only the commit sets apart: the good one, then the bad."""


@dataclass(frozen=True)
class Isolated:
    """The code that flips the result. It replaces what was isolated before, and so does its note."""

    changes: tuple[CodeChange, ...]
    why: Note | None = None
    sides: tuple[Candidate, ...] = ()
    """If it was swapped by itself, the environments that only it sets apart: the good one, then the bad."""


Detail = NarrowedToNightlies | Recounted | BlameMoved | Isolated | Suspected | Named | Note


@dataclass(frozen=True)
class About:
    """More on the finding that was `Found` at `edge`."""

    edge: Edge
    detail: Detail


Progressed = Entered | Doing | Building | Download | Probed | Tried
Observed = (
    Started
    | Prepared
    | Specified
    | NeedsDevice
    | Matched
    | OnlyAChange
    | Newest
    | Unsupported
    | Backend
    | CompilerPass
    | Shrunk
    | Verified
)
Told = Note | Proposed | Rewritten | Lacks | Suggested | Concluded | Interrupted
Bisected = Bracketed | NeverWorked | Found | Refuted | About
Event = Progressed | Observed | Told | Bisected
Emit = Callable[[Event], None]
