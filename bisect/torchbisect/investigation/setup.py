"""From a report and the flags to the cases that can be tried, one for each plausible script."""

import re
import shlex
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path

from packaging.requirements import Requirement

from torchbisect.catalog.tags import PYTHONS
from torchbisect.errors import BadInput, Unavailable
from torchbisect.investigation.case import Case
from torchbisect.investigation.experiment import Experiment
from torchbisect.investigation.lab import Lab
from torchbisect.investigation.locate import find_release, locate, stand_ins
from torchbisect.investigation.notebook import Notebook
from torchbisect.investigation.points import Survey, Track
from torchbisect.investigation.recipes import Recipes, name_of
from torchbisect.investigation.subject import Subject, choose_subject
from torchbisect.journal import Journal
from torchbisect.judge.recognise import Claim
from torchbisect.probe import Step
from torchbisect.report import read_script
from torchbisect.report.model import Report, Repro
from torchbisect.report.text import decode
from torchbisect.runners import Runner
from torchbisect.sandbox.variants import choose_variant
from torchbisect.values import Device, digest, without_password
from torchbisect.workshop import Workshop

TIMEOUT = 600.0
# A reported hang is met on every failing run, so each wait is kept short.
HANG_TIMEOUT = 60.0
BEFORE = "before.py"


@dataclass(frozen=True)
class Lead:
    """One script to try, with the package and the failure to look for."""

    case: Case
    subject: Subject
    track: Track
    claim: Claim


@dataclass(frozen=True)
class Setup:
    report: Report
    workshop: Workshop
    runner: Runner
    notebook: Notebook
    device: Device
    files: dict[str, str]
    preloaded: tuple[str, ...]
    deadline: float | None

    def lead(self, repro: Repro, files: dict[str, str] | None = None) -> Lead:
        options, profiles = self.workshop.options, self.workshop.profiles
        repro = repro.but(variables=repro.variables | dict(text.split("=", 1) for text in options.env))
        subject = choose_subject(self.report, repro, options, profiles)
        recipes = self._recipes(repro, subject)
        symptom = self.report.symptom
        claim = Claim(
            symptom=symptom,
            script=repro.script,
            modules=tuple(
                name for each in (subject.package, *profiles.known) for name in profiles[each].import_names
            ),
            match=options.match,
            metric=options.metric,
            on_gpu=self.device == "cuda",
            has_good=bool(subject.good or subject.good_companion),
        )
        experiment = Experiment(
            repro=repro,
            extra_files=self.files
            | (files or {})
            | ({BEFORE: read_file(options.before)} if options.before else {}),
            before=self._before(recipes, repro) if options.before else None,
            device=self.device,
            timeout=options.timeout or (HANG_TIMEOUT if symptom.kind == "hang" else TIMEOUT),
            watch_handlers=bool(symptom.raised and re.search(r"^\s*except\b", repro.script, re.M)),
            exclusive=claim.is_measured,
        )
        journal = Journal(
            self.workshop.cache.root / "journals" / f"{digest(experiment.files)}.jsonl", self.preloaded
        )
        lab = Lab(experiment, self.workshop.planner, self.runner, journal, self.notebook.record)
        case = Case(self.report, self.workshop, self.notebook, recipes, Survey(lab), self.deadline)
        nearest = [find_release(case, subject.package, each.text) for each in subject.bad]
        nearest += stand_ins(case, subject.package, subject.bad[0].text) if subject.bad else []
        if release := next(filter(None, (*nearest, *case.releases(subject.package)[-1:])), None):
            case.recipes = recipes.holding_python(release)
        return Lead(case, subject, Track(subject.package, case.recipes.choices), claim)

    def test_lead(self, test_id: str, repro: Repro) -> Lead:
        """A test of the package's own, taken from its history at the reported version."""
        first = self.lead(repro)
        package = first.subject.package
        point = locate(first.case, first.track, first.subject.bad[0].text if first.subject.bad else "latest")
        try:
            history = self.workshop.histories.open(package)
            placement = None if point.commit else self.workshop.store.place(package, point.choices[-1])
        except Unavailable as error:
            raise BadInput(f"--test needs the history of {package}. {error}") from None
        if not (commit := point.commit or (placement and placement.commit)):
            raise BadInput(f"--test needs the commit of {point.name}, and the history does not reach it.")
        files = history.tests(commit, test_id)
        local = {
            name_of(part)
            for path in files
            for part in Path(path).with_suffix("").parts
            if part[0].isalnum() and part.isidentifier() and part[-1].isalnum()
        }
        imported = read_script(files[test_id.partition("::")[0]], self.workshop.profiles).packages
        packages = (
            package,
            "pytest",
            *self.workshop.profiles[package].test_needs,
            *(name for name in imported if name not in local),
        )
        command = ("python", "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", test_id)
        self.notebook.note(f"The test is {test_id} as it stood at {commit[:7]}.")
        return self.lead(repro.but(command=command, packages=tuple(dict.fromkeys(packages))), files)

    def _recipes(self, repro: Repro, subject: Subject) -> Recipes:
        options, profiles, catalog = self.workshop.options, self.workshop.profiles, self.workshop.catalog
        variant = self._variant(subject)
        if not catalog.exists(subject.package, variant):
            raise BadInput(f"{without_password(catalog.index_url)} has no package named {subject.package}.")
        if options.python and options.python not in PYTHONS:
            raise BadInput(
                f"--python cannot be {options.python}: it must be from {PYTHONS[0]} to {PYTHONS[-1]}."
            )
        if subject.package in map(name_of, options.with_):
            raise BadInput(
                f"--with cannot hold {subject.package}, which is being bisected: use --bad or --package."
            )
        extras = (*repro.packages, *repro.requirements)
        trusted = {
            *profiles.known,
            *map(name_of, options.with_),
            profiles.resolve(options.package or ""),
            "pytest",
        }
        for name in (subject.package, *map(name_of, extras)):
            allowed = name in trusted or any(fnmatch(name, pattern) for pattern in options.allow_package)
            if options.allow_package and not allowed:
                raise Unavailable(
                    f"The repro needs {name}, which is not among the packages that a report may ask for."
                )
        python = options.python or self.report.python
        if python and python not in PYTHONS:
            self.notebook.note(f"Python {python} cannot be had, so the nearest version that can was used.")
        return Recipes(catalog, variant, self.runner.machine, python, extras, subject.pins, options.with_)

    def _variant(self, subject: Subject) -> str:
        if self.device == "cpu":
            return "cpu"
        options, catalog = self.workshop.options, self.workshop.catalog
        stated = options.cuda or self.report.variant or ""
        wanted = (
            f"cu{stated.replace('.', '')}"
            if stated[:1].isdigit()
            else stated
            if stated.startswith("cu")
            else None
        )
        package = self.workshop.profiles[subject.package].companion or subject.package
        version = (
            subject.bad[0].text if subject.bad and package == subject.package else subject.pins.get(package)
        )
        newest = [release.version for release in catalog.releases(package, "cpu")[-1:]]
        available = next(
            filter(None, (catalog.variants(package, each) for each in filter(None, (version, *newest)))),
            set(),
        )
        if not available:
            self.notebook.note(f"No index lists CUDA variants of {package}, so its default build was used.")
            return wanted or "cuda"
        if not (chosen := choose_variant(wanted, self.runner.machine, available)):
            raise Unavailable(f"No CUDA build of {package} {version or ''} runs on this GPU and driver.")
        if wanted and chosen != wanted:
            self.notebook.note(f"{wanted} cannot be had or run here, so {chosen} was used.")
        return chosen

    def _before(self, recipes: Recipes, repro: Repro) -> Step:
        options, profiles = self.workshop.options, self.workshop.profiles
        specs = sorted(
            map(Requirement, options.before_on), key=lambda spec: not profiles[spec.name].companion
        )
        name = profiles.resolve(specs[0].name)
        fitting = [
            each
            for each in recipes.catalog.releases(name, recipes.variant)
            if each.pythons and each.number in specs[0].specifier
        ]
        if not fitting:
            raise BadInput(f"No index has a wheel for --before-on {specs[0]}.")
        assert options.before
        extras = read_script(read_file(options.before), profiles).packages
        fixed = replace(recipes, extras=extras, pins={}, held=tuple(map(str, specs[1:])))
        return Step(
            candidate=fixed.candidate(fitting[-1], pinned=False),
            command=("python", BEFORE),
            variables=repro.variables,
        )


def command_repro(line: str, report: Report, files: dict[str, str], workshop: Workshop) -> Repro:
    """`--cmd`, with the packages that the line, the files it names and the report's script use."""
    base = report.repros[0] if report.repros else Repro(script="")
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise BadInput(f"--cmd is not a command line: {str(error).lower()}.") from None
    scripts = [
        *(text for name, text in files.items() if name.endswith(".py")),
        *(each for each in words if "import " in each),
    ]
    packages = [name for script in scripts for name in read_script(script, workshop.profiles).packages]
    packages = [name for name in (*base.packages, *packages) if f"{name.replace('-', '_')}.py" not in files]
    packages += ["pytest"] * ("pytest" in words)
    return base.but(command=("sh", "-c", line), packages=tuple(dict.fromkeys(packages)))


def read_file(path: Path) -> str:
    try:
        return decode(path.read_bytes())
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.") from None
