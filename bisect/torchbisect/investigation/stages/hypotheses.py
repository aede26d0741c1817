"""From specs to what can be tried: for each, its package, its environments and its runs."""

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchbisect.catalog.indexes import Catalog
from torchbisect.catalog.tags import PYTHONS
from torchbisect.core.errors import Unavailable
from torchbisect.core.probe import Step
from torchbisect.core.values import Device, Hardware
from torchbisect.investigation.candidates import Candidates, name_of
from torchbisect.investigation.environments import Environments
from torchbisect.investigation.events import (
    Concluded,
    Emit,
    Inconclusive,
    NeedsDevice,
    Prepared,
    Rejected,
    Specified,
    Started,
    Suggested,
    note,
)
from torchbisect.investigation.experiment import Bundle, Experiment
from torchbisect.investigation.locate import find_release, locate, nearest_releases
from torchbisect.investigation.runs import Runs
from torchbisect.investigation.stages.optional import without_uninstallable
from torchbisect.investigation.tester import Host
from torchbisect.judge.guess import Guess
from torchbisect.options import Options
from torchbisect.profiles import Profiles
from torchbisect.projects.locks import Lock
from torchbisect.pycode import syntax
from torchbisect.report import read_script
from torchbisect.report.model import Repro
from torchbisect.sandbox.variants import choose_variant
from torchbisect.spec import Spec, stated
from torchbisect.spec.language_model import LanguageModel
from torchbisect.spec.subject import Subject, choose_subject

BEFORE = "before.py"


@dataclass(frozen=True)
class Request:
    """What was asked. The specs differ only in their scripts, and the likeliest comes first."""

    specs: Sequence[Spec]
    options: Options
    """Only how to search counts here. The flags that say what to run have gone into the specs."""
    bundle: Bundle = field(default_factory=Bundle)
    locks: tuple[Lock, Lock] | None = None
    """The good one, then the bad."""
    guesses: Sequence[Spec] = ()
    """Other scripts, which are tried where the specs' own were."""
    model: LanguageModel | None = None
    gather: Callable[[Path], Bundle] | None = None
    """The bundle with another folder in place of the checkout."""

    @property
    def spec(self) -> Spec:
        return self.specs[0]


@dataclass(frozen=True)
class Hypothesis:
    """That one spec's script fails on these versions of this package."""

    spec: Spec
    subject: Subject
    candidates: Candidates
    runs: Runs
    tries_newest: bool = False
    """The newest release is run straight after the reported one."""


def hypotheses(
    request: Request,
    catalog: Catalog,
    environments: Environments,
    hardware: Hardware,
    open_host: Callable[[Device], Host],
    emit: Emit,
) -> list[Hypothesis]:
    """Likeliest first. The host is opened only if there is something to run."""
    first = request.spec
    if not first.is_runnable:
        emit(Concluded("no-repro"))
        emit(Suggested("--script=FILE"))
        return []
    emit(Prepared(first.repro))
    emit(Specified(stated(first, catalog.profiles)))
    hardware = (
        open_host(first.runs_on).hardware if request.options.ray and not first.foreign_device else hardware
    )
    if first.foreign_device or (first.runs_on == "cuda" and not hardware.gpus):
        emit(NeedsDevice(first.foreign_device or "cuda", hardware))
        raise Inconclusive(note("needs-device"))
    host = open_host(first.runs_on)
    if first.leads.model_diff and host.sandbox != "docker" and request.options.sandbox != "none":
        raise Inconclusive(note("model-needs-sandbox"))
    emit(Started(host.sandbox, host.hardware))

    def about(spec: Spec, repro: Repro, files: dict[str, str] = request.bundle.files) -> Hypothesis:
        alone = replace(request, specs=[spec], bundle=request.bundle.but(files=files))
        return _hypothesis(alone, repro, Candidates(catalog, environments), host, emit)

    if first.test:
        repro, files = _from_test(about(first, Repro(script="")), first.test, emit)
        return [about(first, repro, request.bundle.files | files)]
    if first.cmd:
        return [about(first, _from_command(first.repro, first.cmd, request.bundle.files, catalog.profiles))]
    found = [about(first, first.repro)]
    for spec in (*request.specs[1:], *request.guesses):
        try:
            found.append(about(spec, spec.repro))
        except (Rejected, Inconclusive, Unavailable):
            continue  # A less likely script that cannot be set up takes nothing from the first.
    return found


def _hypothesis(request: Request, repro: Repro, bare: Candidates, host: Host, emit: Emit) -> Hypothesis:
    spec, options, profiles = request.spec, request.options, bare.profiles
    repro = request.bundle.supplying(spec.check.prepared(repro) if spec.check else repro)
    repro = repro.but(variables=repro.variables | dict(text.split("=", 1) for text in spec.env))
    flags = (*options.bad, *options.good)
    if not (subject := choose_subject(spec, _with_locked(repro, request, profiles), profiles, flags)):
        raise Rejected(note("nothing-to-bisect"))
    _check_subject(subject.package, request, profiles)
    extras, has_good = (
        (*repro.packages, *repro.requirements),
        bool(subject.good or subject.good_companion or request.locks),
    )
    candidates = replace(
        bare,
        machine=host.hardware,
        python=spec.python or spec.leads.python,
        extras=extras,
        pins=subject.pins,
        held=spec.with_,
    )
    if subject.is_installed:
        candidates = replace(candidates, variant=spec.runs_on)
    else:
        candidates = _from_the_index(candidates, subject, request, emit)
        candidates = without_uninstallable(candidates, subject, request.bundle.optional, emit)
    check = spec.check or Guess(
        symptom=spec.leads.symptom,
        script=repro.script,
        modules=profiles.modules(subject.package),
        on_gpu=spec.runs_on == "cuda",
        has_good=has_good,
        is_test=bool(spec.project and re.search(r"\b(?:pytest|unittest)\b", spec.cmd or "")),
    )
    if check.needs_good and not has_good and not options.bad:
        raise Rejected(note("check-needs-good"))
    experiment = Experiment(
        repro=repro,
        inputs=request.bundle.inputs,
        extra_files=request.bundle.files | ({} if spec.before is None else {BEFORE: spec.before}),
        before=None if spec.before is None else _before(spec.before, spec.before_on, candidates, repro),
        device=spec.runs_on,
        timeout=spec.seconds,
        # Watching slows the script, which would spoil a measurement.
        watch_handlers=syntax.has_handler(repro.script) and not check.is_measured,
        exclusive=check.is_measured,
        stated=check.error or spec.leads.symptom.raised,
    )
    runs = Runs(experiment, check, host, bare.environments, emit, options.runs, spec.flaky)
    return Hypothesis(spec, subject, candidates, runs)


def _from_the_index(candidates: Candidates, subject: Subject, request: Request, emit: Emit) -> Candidates:
    """With the variant and the Python for which the index has wheels of the subject."""
    spec, package, catalog = request.spec, subject.package, candidates.catalog
    variant = (
        "cpu" if spec.runs_on == "cpu" else _cuda_variant(spec, subject, catalog, candidates.machine, emit)
    )
    # A name that may not be installed is not sought on the index either.
    for name in (package, *map(name_of, (*candidates.extras, *spec.with_, *spec.before_on))):
        if not is_allowed(name, request.options, candidates.profiles):
            raise Inconclusive(note("package-not-allowed", package=name))
    if not catalog.exists(package, variant):
        raise Rejected(note("unknown-package", index=catalog.index_url, package=package))
    if spec.python and spec.python not in PYTHONS:
        raise Rejected(note("unknown-python", python=spec.python, first=PYTHONS[0], last=PYTHONS[-1]))
    if package in map(name_of, spec.with_):
        raise Rejected(note("subject-pinned", package=package))
    if candidates.python and candidates.python not in PYTHONS:
        emit(note("python-unavailable", python=candidates.python))
    candidates = replace(candidates, variant=variant)
    if (nightly_variant := candidates.nightly_variant(package)) != variant:
        emit(note("nightly-variant", wanted=variant, chosen=nightly_variant))
    nearest = [find_release(candidates, package, each.text) for each in subject.bad]
    nearest += nearest_releases(candidates, package, subject.bad[0].text) if subject.bad else []
    release = next(filter(None, (*nearest, *candidates.releases(package)[-1:])), None)
    allowed = spec.header.get("requires-python") or request.bundle.python
    return candidates.holding_python(release, allowed) if release else candidates


def _check_subject(package: str, request: Request, profiles: Profiles) -> None:
    spec, bundle = request.spec, request.bundle
    if package in bundle.shadowed:
        raise Rejected(note("subject-is-the-project", package=package))
    is_named = spec.package or request.locks or any("==" in each for each in (*spec.good, *spec.bad))
    is_plain = is_named or package in (*profiles.known, *spec.leads.bad, *spec.leads.good)
    if spec.project and not is_plain and len(others := sorted({*bundle.packages} - {"pytest"})) > 1:
        raise Rejected(note("which-dependency", packages=others))


def is_allowed(name: str, options: Options, profiles: Profiles) -> bool:
    trusted = {
        *profiles.known,
        *map(name_of, (*options.with_, *options.before_on)),
        profiles.resolve(options.package or ""),
        "pytest",
    }
    return name in trusted or any(fnmatch(name, pattern) for pattern in options.allow_package or "*")


def _with_locked(repro: Repro, request: Request, profiles: Profiles) -> Repro:
    """For choosing the subject, which should be in the lock files. What the script imports comes first."""
    if not request.locks:
        return repro
    pinned = [pin.name for pin in request.locks[1].pins if pin.name not in request.bundle.shadowed]
    allowed = [name for name in pinned if is_allowed(name, request.options, profiles)]
    return repro.but(
        packages=(*(name for name in repro.packages if name in allowed), *allowed, *repro.packages)
    )


def _cuda_variant(spec: Spec, subject: Subject, catalog: Catalog, hardware: Hardware, emit: Emit) -> str:
    reported = spec.leads.variant or ""
    named = spec.cuda or (reported if reported.startswith("cu") else "")
    wanted = f"cu{named.replace('.', '')}" if named[:1].isdigit() else named
    package = catalog.profiles[subject.package].companion or subject.package
    version = subject.bad[0].text if subject.bad and package == subject.package else subject.pins.get(package)
    versions = filter(None, (version, *(each.version for each in catalog.releases(package, "cpu")[-1:])))
    if not (available := next(filter(None, (catalog.variants(package, each) for each in versions)), None)):
        emit(note("no-cuda-variants", package=package))
        return wanted or "cuda"
    if not (chosen := choose_variant(wanted or None, hardware, available)):
        raise Inconclusive(note("no-cuda-build-runs", name=f"{package} {version or ''}".strip()))
    if wanted and chosen != wanted:
        emit(note("other-cuda-variant", wanted=wanted, chosen=chosen))
    return chosen


def _before(script: str, on: Sequence[str], candidates: Candidates, repro: Repro) -> Step:
    profiles = candidates.profiles
    first, *others = sorted(map(Requirement, on), key=lambda need: not profiles[need.name].companion)
    fitting = [
        each for each in candidates.releases(profiles.resolve(first.name)) if each.number in first.specifier
    ]
    if not fitting:
        raise Rejected(note("before-unavailable", spec=str(first)))
    fixed = replace(
        candidates, extras=read_script(script, profiles).packages, pins={}, held=tuple(map(str, others))
    )
    return Step(
        candidate=fixed.candidate(fitting[-1], pinned=False),
        command=("python", BEFORE),
        variables=repro.variables,
    )


def _from_command(base: Repro, line: str, files: dict[str, str], profiles: Profiles) -> Repro:
    """It gets the packages that the line, the files it names and the report's script import."""
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise Rejected(note("bad-command", why=str(error).lower())) from None
    scripts = [text for name, text in files.items() if name.endswith(".py")]
    scripts += [word for word in words if "import " in word]
    packages = [*base.packages, *_imported(scripts, files, profiles), *({"pytest"} & set(words))]
    # The observer is found through this variable, so the command may add to it but not replace it.
    line = re.sub(r"(?<![^\s;&(])PYTHONPATH=", 'PYTHONPATH="$PYTHONPATH":', line)
    return base.but(command=("sh", "-c", line), packages=tuple(dict.fromkeys(packages)))


def _from_test(bare: Hypothesis, test_id: str, emit: Emit) -> tuple[Repro, dict[str, str]]:
    """The test is taken from the history at the reported version, and stays the same in every probe."""
    package, profiles, environments = (
        bare.subject.package,
        bare.candidates.profiles,
        bare.candidates.environments,
    )
    point = locate(bare.candidates, package, bare.subject.bad[0].text if bare.subject.bad else "latest")
    try:
        history = environments.history(package)
        placement = None if point.commit else environments.place(package, point.choices[-1])
    except Unavailable as error:
        raise Rejected(note("test-needs-history", package=package, why=str(error))) from None
    if not (commit := point.commit or (placement and placement.commit)):
        raise Rejected(note("test-needs-commit", name=point.name))
    files = history.tests(commit, test_id)
    imported = _imported([files.get(test_id.partition("::")[0], "")], files, profiles)
    packages = (package, "pytest", *profiles[package].test_needs, *imported)
    command = ("python", "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", test_id)
    emit(note("test-taken", test=test_id, commit=commit))
    return Repro(script="", command=command, packages=tuple(dict.fromkeys(packages))), files


def _imported(scripts: list[str], beside: dict[str, str], profiles: Profiles) -> list[str]:
    """The packages that `scripts` need, less the modules that lie `beside` them."""
    local = {canonicalize_name(part) for path in beside for part in Path(path).with_suffix("").parts}
    return [
        name for script in scripts for name in read_script(script, profiles).packages if name not in local
    ]
