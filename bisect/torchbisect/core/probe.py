"""What to run (`Probe`) and what happened (`Run`). Neither knows good from bad."""

import re
from datetime import date
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

from torchbisect.core.outcomes import Call, TestRecord
from torchbisect.core.values import Device, Frame, Raised, Value

SCRIPT = "repro.py"
# Files in this part of the working folder can be run by their names.
PROGRAMS = ".torchbisect/bin"
# The name that a thread takes when it calls a stand-in. The kernel keeps 15 characters.
STAND_IN_THREAD = "bisect-stand-in"


class Unit(Value):
    """A C++ source, and for a dispatched kernel, which of the profile's `variants` of it."""

    path: str
    variant: str = ""


class Edit(Value):
    """The difference between two blobs, merged into a file. If `forced`, it overrules what conflicts with it."""

    path: str
    old: str
    new: str
    forced: bool = False


class Graft(Value):
    """Sources of the commit `base`, edited and recompiled. With none, the wheel's own functions are traced."""

    base: str
    units: tuple[Unit, ...] = ()
    headers: tuple[str, ...] = ()
    """These come from `base` too, and not from the wheel."""
    edits: tuple[Edit, ...] = ()
    commit: str | None = None
    """The commit that is being tried, for the reader."""


class Symbol(NamedTuple):
    """A function or other definition: its file under site-packages, and a name such as `Class.method`."""

    path: str
    name: str


class Source(Value):
    """Where one package of a candidate comes from.

    `version` names a wheel. An overlay lays `commit`'s Python files over that wheel, a revert undoes
    `commit`'s Python changes on it, `apply` makes only those changes on it, and a build compiles `commit`
    in its place.
    """

    package: str
    version: str
    via: Literal["wheel", "overlay", "revert", "apply", "function", "graft", "build"] = "wheel"
    commit: str | None = None
    python_from: str | None = None
    """With no commit: the version whose wheel supplies the Python files or functions."""
    swapped: tuple[Symbol, ...] = ()
    """For `function`: the definitions that become as `commit` or `python_from` has them, or lacks them.

    For `revert` and `apply`: if there are any, only the commit's edits to these count.
    """
    brought: tuple[Symbol, ...] = ()
    """More of them, which stay as they are where the other version lacks them."""
    graft: Graft | None = None


class Candidate(Value):
    """An environment, described so that any machine can make it."""

    python: str
    sources: tuple[Source, ...]
    as_of: date
    """Everything that `sources` and `forced` leave open is resolved as of this day."""
    requirements: tuple[str, ...] = ()
    """Further packages, which must fit the sources' metadata."""
    forced: tuple[str, ...] = ()
    """Requirements that override the sources' metadata."""
    variant: str = "cpu"
    locked: tuple[str, ...] = ()
    """A lock file's exact pins. They are installed whatever others declare, unless `sources` or `forced` differ."""
    installed: str | None = None
    """The interpreter of an environment that exists, which the other fields then only describe."""

    def source(self, package: str) -> Source | None:
        return next((source for source in self.sources if source.package == package), None)

    def version(self, package: str) -> str:
        """Of the wheel that one of `sources` names."""
        return next(source.version for source in self.sources if source.package == package)

    def changing(self, package: str, **changes: object) -> "Candidate":
        """This candidate with other fields in its source of `package`, on the same wheel."""
        return self.using(Source(package=package, version=self.version(package)).but(**changes))

    def using(self, source: Source) -> "Candidate":
        """This candidate with `source` in place of its package's present source, or added."""
        sources = {each.package: each for each in self.sources} | {source.package: source}
        return self.but(sources=tuple(sources.values()))


class Omitted(Value):
    """What a lean install leaves out."""

    packages: tuple[str, ...]
    modules: tuple[str, ...] = ()
    libraries: dict[str, tuple[str, ...]] = {}
    """Each one's name up to `.so`, and how its symbols begin, by which those without a version are known."""
    optional_in: tuple[str, ...] = ()
    """The top-level modules that are known to do without `modules` on a CPU."""

    def is_named_in(self, text: str) -> bool:
        """A name after a dot does not count: that is a setting such as `config.triton`, or an address."""
        names = "|".join(map(re.escape, (*self.packages, *self.modules, *self.libraries)))
        return bool(re.search(rf"(?<![.A-Za-z0-9])(?:{names})(?![A-Za-z0-9])", text))


class Environment(Value):
    """A candidate made real: a virtual environment that a sandbox must treat as read-only."""

    root: Path
    """Holds `pyvenv.cfg`, `bin/python` and `site_packages`."""
    site_packages: Path
    mounts: tuple[Path, ...]
    """Every folder that must be visible, at these same paths: `root` and the interpreter's prefix."""
    omitted: Omitted | None = None
    variables: dict[str, str] = {}


class Step(Value):
    candidate: Candidate
    command: tuple[str, ...] = ("python", SCRIPT)
    variables: dict[str, str] = {}


class ExtensionBuild(Value):
    """How a checkout's compiled extensions are built, as in its `build-system` table."""

    backend: str
    backend_path: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    imports: tuple[str, ...] = ()
    """The packages that its `setup.py` imports."""


class Input(Value):
    """A file or folder of the user's, as the cache's `entry` holds it. The entry's name stands for its content."""

    CONTENT: ClassVar[str] = "content"
    entry: str
    place: str
    """Its path in the working folder."""
    writable: bool = False
    """Each run gets a copy of its own."""
    import_from: tuple[str, ...] = ()
    """Folders of the working folder that go on Python's path."""
    build: ExtensionBuild | None = None


class Probe(Value):
    """Steps that run in turn in one fresh working folder, which starts with `inputs` and `files`."""

    steps: tuple[Step, ...]
    files: dict[str, str]
    inputs: tuple[Input, ...] = ()
    device: Device = "cpu"
    every_gpu: bool = False
    """The repro uses several GPUs, so it gets them all."""
    seed: int = 0
    """Given to `random`, numpy and torch as each is imported, and to PYTHONHASHSEED."""
    attempt: int = 0
    timeout: float = 300.0
    """Seconds allowed to each step."""
    watch_handlers: bool = False
    """Record the exceptions that the script's own `except` clauses catch."""
    trace: bool = False
    """Record `Run.trace`. It is slow, so timings of such a run mean nothing."""
    exclusive: bool = False
    """A timing probe: nothing else of ours may run on the machine meanwhile."""
    full: bool = False
    """Run on the full install, even where a lean one would be tried."""
    cold: bool = False
    """Use no warm start of any kind."""


class Trace(Value):
    """What the last step executed."""

    script_lines: tuple[int, ...] = ()
    exit_lines: tuple[int, ...] = ()
    """Those of them that never finished, because something that they called ended the program."""
    functions: tuple[tuple[str, str], ...] = ()
    """(path under site-packages, function name), module bodies left out."""
    covered: tuple[tuple[str, tuple[int, ...]], ...] = ()
    """The lines that they ran, by path. A run that was killed has none."""
    starts: tuple[tuple[str, int], ...] = ()
    """(path under site-packages, first line) of the same, which tells namesakes apart."""
    operators: tuple[str, ...] = ()
    """Names of the native functions of installed packages that were called."""
    native_modules: tuple[str, ...] = ()
    """The modules that those say they belong to."""
    errors: tuple[tuple[str, str], ...] | None = None
    """The type and message of each exception that was raised in a package, whether or not it got out."""
    none_lines: tuple[int, ...] = ()
    """The script's lines at which a package's function returned None."""
    native: tuple[int, ...] = ()
    """Under a graft, a label for each C++ function that was entered after the imports."""


Ending = Literal[
    "exit", "signal", "timeout", "memory", "output", "processes", "disk", "device", "unavailable"
]
"""How a run ended: by itself (`exit`, `signal`), at one of the sandbox's limits, because the device
does not work in this environment, or before it began because the candidate cannot be had."""


class Run(Value):
    """What happened in the last step that ran. Paths read `site-packages/...` or as in `Probe.files`."""

    ending: Ending = "exit"
    detail: str = ""
    """One sentence on an ending other than `exit` or `signal`, or else on extensions that were not built."""
    step: int = 0
    """Less than the last step's index when an earlier step failed."""
    exit_code: int | None = 0
    signal: str | None = None
    raised: tuple[Raised, ...] = ()
    """The uncaught exception, then its causes, innermost last. Under a test runner, the first failure."""
    failed_test: str = ""
    """The test whose failure is in `raised`: pytest's node id with its parameters, or unittest's dotted id."""
    tests: tuple[TestRecord, ...] = ()
    """In the order in which they ran, if the command set BISECT_TEST or BISECT_TESTS."""
    calls: tuple[Call, ...] = ()
    """That one test's calls into a package, if BISECT_CALLS named its modules."""
    stack: tuple[Frame, ...] = ()
    """Where Python was at a fatal signal or a timeout, outermost first, if that is known."""
    caught: tuple[Raised, ...] = ()
    warnings: tuple[Raised, ...] = ()
    stdout: str = ""
    stderr: str = ""
    """Long output keeps its beginning and its end."""
    seconds: float = 0.0
    work_seconds: float | None = None
    """Time in the script, apart from start-up and its imports."""
    peak_memory: int | None = None
    """Bytes of peak resident memory beyond what the imports took."""
    peak_gpu_memory: int | None = None
    trace: Trace | None = None
    lean: bool = False
    """It ran without the packages that only a GPU needs, and showed no sign of missing them."""
    warm: bool = False
    """Its compiler started with work that was prepared for it."""
    downloads: tuple[str, ...] = ()
    """The addresses on allowed hosts that it asked for."""
    downloaded: tuple[tuple[str, str], ...] = ()
    """Each of them, with a name for what it got."""
    imported: tuple[str, ...] = ()
    """Python files under site-packages that were imported. Untrusted, and kept only for a traced run."""
