"""A repro made ready to run on any candidate."""

import re

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchbisect.core.probe import SCRIPT, Candidate, Input, Probe, Step
from torchbisect.core.values import Device, Raised, Value
from torchbisect.report.model import Repro

LAUNCHER = "with_backend.py"
# A file of its own, so that the script keeps its line numbers.
_LAUNCH = """\
import runpy, sys, torch

def compile_with(model=None, _compile=torch.compile, **options):
    if {backend!r} != "inductor":
        options.pop("mode", None), options.pop("options", None)
    return _compile(model, **dict(options, backend={backend!r}))

torch.compile = compile_with
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""
# The script keeps its name in tracebacks, and finds the files beside its place in the checkout.
_RUN_IN_PLACE = (
    "__file__ = __import__('os').path.abspath({place!r}); "
    "exec(compile(open({script!r}, 'rb').read(), __import__('os').path.abspath({script!r}), 'exec'))"
)
PASS_MARK = "torchbisect-pass"
_LIMIT_PASSES = """\
import os, sys
os.environ.update(TORCH_BISECT_BACKEND={backend!r}, TORCH_BISECT_SUBSYSTEM={subsystem!r}, TORCH_BISECT_MAX="{last}")
from torch._inductor.compiler_bisector import CompilerBisector

def disable(backend, subsystem, debug_info=None, _disable=CompilerBisector.disable_subsystem):
    disabled = _disable(backend, subsystem, debug_info)
    if (backend, subsystem) == ({backend!r}, {subsystem!r}) and not disabled:
        print("\\n{mark}", " ".join(str(debug_info() if debug_info else "").split())[:100], file=sys.stderr)
    return disabled

CompilerBisector.bisection_enabled, CompilerBisector.disable_subsystem = True, staticmethod(disable)
"""
_SEVERAL_GPUS = re.compile(r"cuda:[1-9]|nccl|DataParallel|device_count|set_device|init_device_mesh", re.I)


class Passes(Value):
    """Only the `first` so many applications of one of the compiler's subsystems take place."""

    subsystem: str
    first: int


class Bundle(Value):
    """The user's own files, and what they mean for the packages that a repro needs."""

    inputs: tuple[Input, ...] = ()
    files: dict[str, str] = {}
    packages: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()
    optional: frozenset[str] = frozenset()
    """The development dependencies among them."""
    local: frozenset[str] = frozenset()
    """Packages that are not to be sought on an index, as a module of that name is among the files."""
    shadowed: frozenset[str] = frozenset()
    """Those of them that would be imported in place of an installed one."""
    python: str = ""
    """A specifier."""
    renamed: dict[str, str] = {}
    """The places of the data, by their paths on this machine."""
    script_place: str = ""
    """Where the script lies in the checkout."""

    def supplying(self, repro: Repro) -> Repro:
        script, command, edits = repro.script, list(repro.command), list(repro.edits)
        for path, place in self.renamed.items():
            whole = re.compile(rf"(?<![\w./-]){re.escape(path)}(?![\w.-])")
            edits += [f"took {place if place != '.' else 'the checkout'} from the working folder"] * any(
                map(whole.search, (script, *command))
            )
            script, *command = (place.join(whole.split(text)) for text in (script, *command))
        if self.script_place and "__file__" in script and command[:2] == ["python", SCRIPT]:
            command[1:2] = ["-c", _RUN_IN_PLACE.format(place=self.script_place, script=SCRIPT)]
        packages = dict.fromkeys(name for name in (*repro.packages, *self.packages) if name not in self.local)
        public = (
            each for each in repro.requirements if canonicalize_name(Requirement(each).name) not in self.local
        )
        return repro.but(
            script=script,
            command=tuple(command),
            edits=tuple(edits),
            packages=tuple(packages),
            requirements=(*public, *self.requirements),
        )


class Experiment(Value):
    repro: Repro
    inputs: tuple[Input, ...] = ()
    extra_files: dict[str, str] = {}
    before: Step | None = None
    device: Device = "cpu"
    timeout: float
    watch_handlers: bool = False
    exclusive: bool = False
    stated: Raised | None = None
    """The error that the report quotes. It is the bug even if it looks like a fault of the set-up."""
    backend: str | None = None
    """Forced on every call of `torch.compile`."""
    passes: Passes | None = None
    full: bool = False
    """A lean install will not do."""
    cold: bool = False

    @property
    def files(self) -> dict[str, str]:
        # With no script, a checkout's own file of that name stays.
        return (
            {SCRIPT: self.repro.script} if self.repro.script or not self.inputs else {}
        ) | self.extra_files

    def _limit_passes(self) -> str:
        if not (passes := self.passes):
            return ""
        return _LIMIT_PASSES.format(
            backend=self.backend, subsystem=passes.subsystem, last=passes.first - 1, mark=PASS_MARK
        )

    def probe(
        self, candidate: Candidate, attempt: int, seed: int, *, trace: bool = False, cold: bool = False
    ) -> Probe:
        command, files = self.repro.command, self.files
        if self.backend:
            command = ("python", LAUNCHER, *command[1:])
            files |= {LAUNCHER: self._limit_passes() + _LAUNCH.format(backend=self.backend)}
        step = Step(candidate=candidate, command=command, variables=self.repro.variables)
        return Probe(
            steps=(self.before, step) if self.before else (step,),
            files=files,
            inputs=self.inputs,
            device=self.device,
            every_gpu=self.device == "cuda" and bool(_SEVERAL_GPUS.search(self.repro.script)),
            seed=seed,
            attempt=attempt,
            timeout=self.timeout,
            watch_handlers=self.watch_handlers,
            trace=trace,
            full=self.full,
            cold=self.cold or cold,
            exclusive=self.exclusive and not trace,
        )
