"""From a report and the flags to what can be tried: one hypothesis for each plausible script."""

import re
import shlex
from collections.abc import Callable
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
    Started,
    Suggested,
    note,
)
from torchbisect.investigation.experiment import Bundle, Experiment
from torchbisect.investigation.locate import find_release, locate, nearest_releases
from torchbisect.investigation.runs import Evidence
from torchbisect.investigation.subject import Subject, choose_subject
from torchbisect.investigation.tester import Host
from torchbisect.judge.recognise import Claim
from torchbisect.options import Options
from torchbisect.profiles import Profiles
from torchbisect.projects.locks import Lock
from torchbisect.report import read_script
from torchbisect.report.model import Report, Repro
from torchbisect.sandbox.variants import choose_variant

MOST_SCRIPTS = 4
TIMEOUT = 600.0
# A reported hang is met on every failing run, so each wait is kept short.
HANG_TIMEOUT = 60.0
BEFORE = "before.py"


@dataclass(frozen=True)
class Request:
    """What was asked. `files` go into each probe's folder, and `before` is the text of `--before`."""

    report: Report
    options: Options
    files: dict[str, str]
    before: str | None = None
    bundle: Bundle = field(default_factory=Bundle)
    locks: tuple[Lock, Lock] | None = None
    """The good one, then the bad."""

    @property
    def device(self) -> Device:
        return self.options.device or ("cuda" if self.report.device == "cuda" or self.options.cuda else "cpu")


@dataclass(frozen=True)
class Hypothesis:
    """That one script fails on these versions of this package."""

    subject: Subject
    candidates: Candidates
    evidence: Evidence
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
    report, options = request.report, request.options
    if not (report.repros or options.cmd or options.test):
        emit(Concluded("no-repro"))
        emit(Suggested("--script=FILE"))
        return []
    if report.repros:
        emit(Prepared(report.repros[0]))
    foreign = report.device in ("mps", "other") and not options.device
    hardware = open_host(request.device).hardware if options.ray and not foreign else hardware
    if foreign or (request.device == "cuda" and not hardware.gpus):
        emit(NeedsDevice(report.device if foreign else "cuda", hardware))
        raise Inconclusive(note("needs-device"))
    host = open_host(request.device)
    emit(Started(host.sandbox, host.hardware))

    def about(repro: Repro, files: dict[str, str] = request.files) -> Hypothesis:
        return _hypothesis(
            replace(request, files=files), repro, Candidates(catalog, environments), host, emit
        )

    if options.test:
        repro, files = _from_test(about(Repro(script="")), options.test, emit)
        return [about(repro, request.files | files)]
    if options.cmd:
        return [about(_from_command(request, options.cmd, catalog.profiles))]
    found = [about(report.repros[0])]
    for repro in report.repros[1:MOST_SCRIPTS]:
        try:
            found.append(about(repro))
        except (Rejected, Inconclusive, Unavailable):
            continue  # A less likely script that cannot be set up takes nothing from the first.
    return found


def _hypothesis(request: Request, repro: Repro, bare: Candidates, host: Host, emit: Emit) -> Hypothesis:
    report, options, profiles = request.report, request.options, bare.catalog.profiles
    repro = request.bundle.supplying(repro)
    repro = repro.but(variables=repro.variables | dict(text.split("=", 1) for text in options.env))
    subject = choose_subject(report, _with_locked(repro, request, profiles), options, profiles)
    package, symptom = subject.package, report.symptom
    _check_subject(package, request, profiles)
    variant = (
        "cpu"
        if request.device == "cpu"
        else _cuda_variant(request, subject, bare.catalog, host.hardware, emit)
    )
    extras, python = (*repro.packages, *repro.requirements), options.python or report.python
    if not bare.catalog.exists(package, variant):
        raise Rejected(note("unknown-package", index=bare.catalog.index_url, package=package))
    _check_flags(package, extras, options, profiles)
    if python and python not in PYTHONS:
        emit(note("python-unavailable", python=python))
    candidates = replace(
        bare,
        variant=variant,
        machine=host.hardware,
        python=python,
        extras=extras,
        pins=subject.pins,
        held=options.with_,
    )
    if (nightly_variant := candidates.nightly_variant(package)) != variant:
        emit(note("nightly-variant", wanted=variant, chosen=nightly_variant))
    claim = Claim(
        symptom=symptom,
        title=report.title,
        script=repro.script,
        modules=tuple(name for each in (package, *profiles.known) for name in profiles[each].import_names),
        match=options.match,
        metric=options.metric,
        on_gpu=request.device == "cuda",
        has_good=bool(subject.good or subject.good_companion or request.locks),
        is_test=bool(options.project and re.search(r"\b(?:pytest|unittest)\b", options.cmd or "")),
    )
    experiment = Experiment(
        repro=repro,
        inputs=request.bundle.inputs,
        extra_files=request.files | ({} if request.before is None else {BEFORE: request.before}),
        before=None if request.before is None else _before(request.before, options, candidates, repro),
        device=request.device,
        timeout=options.timeout or (HANG_TIMEOUT if symptom.kind == "hang" else TIMEOUT),
        # Watching slows the script, which would spoil a measurement.
        watch_handlers=bool(re.search(r"^\s*except\b", repro.script, re.M)) and not claim.is_measured,
        exclusive=claim.is_measured,
        stated=symptom.raised,
    )
    nearest = [find_release(candidates, package, each.text) for each in subject.bad]
    nearest += nearest_releases(candidates, package, subject.bad[0].text) if subject.bad else []
    if release := next(filter(None, (*nearest, *candidates.releases(package)[-1:])), None):
        candidates = candidates.holding_python(release, request.bundle.python)
    evidence = Evidence(experiment, claim, host, bare.environments, profiles, emit, options.runs)
    return Hypothesis(subject, candidates, evidence)


def _check_subject(package: str, request: Request, profiles: Profiles) -> None:
    options, report, bundle = request.options, request.report, request.bundle
    if package in bundle.shadowed:
        raise Rejected(note("subject-is-the-project", package=package))
    is_named = options.package or request.locks or any("==" in each for each in (*options.good, *options.bad))
    is_plain = is_named or package in (*profiles.known, *report.bad, *report.good)
    if options.project and not is_plain and len(others := sorted({*bundle.packages} - {"pytest"})) > 1:
        raise Rejected(note("which-dependency", packages=others))


def _check_flags(package: str, extras: tuple[str, ...], options: Options, profiles: Profiles) -> None:
    if options.python and options.python not in PYTHONS:
        raise Rejected(note("unknown-python", python=options.python, first=PYTHONS[0], last=PYTHONS[-1]))
    if package in map(name_of, options.with_):
        raise Rejected(note("subject-pinned", package=package))
    for name in (package, *map(name_of, extras)):
        if not is_allowed(name, options, profiles):
            raise Inconclusive(note("package-not-allowed", package=name))


def is_allowed(name: str, options: Options, profiles: Profiles) -> bool:
    trusted = {
        *profiles.known,
        *map(name_of, options.with_),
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


def _cuda_variant(
    request: Request, subject: Subject, catalog: Catalog, hardware: Hardware, emit: Emit
) -> str:
    reported = request.report.variant or ""
    stated = request.options.cuda or (reported if reported.startswith("cu") else "")
    wanted = f"cu{stated.replace('.', '')}" if stated[:1].isdigit() else stated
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


def _before(script: str, options: Options, candidates: Candidates, repro: Repro) -> Step:
    profiles = candidates.catalog.profiles
    first, *others = sorted(
        map(Requirement, options.before_on), key=lambda spec: not profiles[spec.name].companion
    )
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


def _from_command(request: Request, line: str, profiles: Profiles) -> Repro:
    """It gets the packages that the line, the files it names and the report's script import."""
    base = request.report.repros[0] if request.report.repros else Repro(script="")
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise Rejected(note("bad-command", why=str(error).lower())) from None
    scripts = [text for name, text in request.files.items() if name.endswith(".py")]
    scripts += [word for word in words if "import " in word]
    packages = [*base.packages, *_imported(scripts, request.files, profiles), *({"pytest"} & set(words))]
    # The observer is found through this variable, so the command may add to it but not replace it.
    line = re.sub(r"(?<![^\s;&(])PYTHONPATH=", 'PYTHONPATH="$PYTHONPATH":', line)
    return base.but(command=("sh", "-c", line), packages=tuple(dict.fromkeys(packages)))


def _from_test(bare: Hypothesis, test_id: str, emit: Emit) -> tuple[Repro, dict[str, str]]:
    """The test is taken from the history at the reported version, and stays the same in every probe."""
    package, profiles, environments = (
        bare.subject.package,
        bare.evidence.profiles,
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
