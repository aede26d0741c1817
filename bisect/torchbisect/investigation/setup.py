"""From a report and the flags to the cases that can be tried, one for each plausible script."""

import re
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path

from packaging.requirements import Requirement

from torchbisect.catalog.tags import PYTHONS
from torchbisect.errors import BadInput, Unavailable
from torchbisect.investigation.case import Case
from torchbisect.investigation.experiment import Experiment
from torchbisect.investigation.lab import Lab
from torchbisect.investigation.locate import find_release, stand_ins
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
                    f"The repro needs {name}, which is not among the packages that a report may ask for: "
                    "allow it with --allow-package, or for the bot in extra-packages."
                )
        python = options.python or self.report.python
        if python and python not in PYTHONS:
            self.notebook.note(f"Python {python} cannot be had, so the nearest version that can was used.")
        return Recipes(catalog, variant, self.runner.machine, python, extras, subject.pins, options.with_)

    def _variant(self, subject: Subject) -> str:
        if self.device == "cpu":
            return "cpu"
        options, catalog = self.workshop.options, self.workshop.catalog
        reported = self.report.variant or ""
        stated = options.cuda or (reported if reported.startswith("cu") else "")
        wanted = f"cu{stated.replace('.', '')}" if stated[:1].isdigit() else stated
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
        if not (chosen := choose_variant(wanted or None, self.runner.machine, available)):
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


def read_file(path: Path) -> str:
    try:
        return decode(path.read_bytes())
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.") from None
