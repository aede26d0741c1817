"""From a report and the flags to specs, likeliest first. Nothing after this sees a report."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchbisect.catalog.tags import PYTHONS
from torchbisect.core.errors import BadInput
from torchbisect.core.masking import HIDDEN, Secrets
from torchbisect.core.textfiles import read_text_file
from torchbisect.judge.checks.matches import MatchesCheck
from torchbisect.judge.checks.measures import MeasuresCheck
from torchbisect.judge.guess import Guess
from torchbisect.options import LEFT_MASKED, Options, dotenv_texts, flag_of, is_installed
from torchbisect.profiles import Profiles
from torchbisect.pycode.header import line_of_spec_table
from torchbisect.report import Report, Repro, with_script
from torchbisect.report.model import Leads
from torchbisect.report.script.device import device_of_script
from torchbisect.spec.model import KEYS, Spec
from torchbisect.spec.reading import read_spec
from torchbisect.spec.subject import choose_subject

MOST_SCRIPTS = 4
_NOT_VERSIONS = ("title", "is_from_a_report", "hardware", "variant", "symptom")
PATH_KEYS = ("project", "data", "good_lock", "bad_lock")
_REPLACED_BY_FLAGS = (
    "package",
    "python",
    "device",
    "cuda",
    "cmd",
    "test",
    "timeout",
    "before_on",
    *PATH_KEYS,
)


def propose(
    source: Report | Spec, options: Options, profiles: Profiles, folder: Path | None = None
) -> list[Spec]:
    """At least one, which may have nothing to run. A written spec's paths start from `folder`.

    Without a folder the spec is not the user's own file, and may name no path.
    """
    if isinstance(source, Spec):
        return [_with_flags(source, options, profiles)]
    report = with_script(source, read_text_file(options.script), profiles) if options.script else source
    if report.spec:
        specs = [_with_paths(_written(report, profiles), options, folder)]
    else:
        waiting = report.awaiting_files if options.before or options.data or options.project else ()
        repros = (*waiting, *report.repros)[:MOST_SCRIPTS] or (Repro(script=""),)
        specs = [_read_from(report, each, profiles) for each in repros]
    return [_with_flags(each, options, profiles) for each in specs]


def stated(spec: Spec, profiles: Profiles) -> Spec:
    """With its leads put into keys, as far as there are keys for them, ready to be written."""
    leads, changes = spec.leads, dict[str, Any]()
    if leads.locks and not (spec.good_lock or spec.bad or spec.good):
        good, bad = (tuple(f"{pin.name}=={pin.version}" for pin in lock.pins) for lock in leads.locks)
        changes |= {"good_lock": good, "bad_lock": bad, "versions": {}}
    elif spec.good_lock:
        changes |= {"bad": (), "good": ()}
    elif subject := choose_subject(spec, spec.repro, profiles):
        package, companion = subject.package, profiles[subject.package].companion or ""
        guessed_good = [(package, each) for each in subject.good] or [
            (companion, each) for each in filter(None, [subject.good_companion])
        ]
        changes = {
            "bad": _in_full(spec.bad, spec.package or package)
            or tuple(f"{package}=={each.text}" for each in subject.bad[:1]),
            "good": _in_full(spec.good, spec.package or package)
            or tuple(f"{name}=={each.text}" for name, each in guessed_good),
        }
        changes = {
            key: tuple(each for each in texts if not is_installed(each)) for key, texts in changes.items()
        }
        named = {each.partition("==")[0] for each in changes["bad"]}
        changes["versions"] = {
            name: version
            for name, version in subject.pins.items()
            if name not in named and not fnmatch(name, "nvidia-*")
        }
    on_gpu = spec.runs_on == "cuda"
    guess = Guess(
        symptom=leads.symptom,
        script=spec.repro.script,
        on_gpu=on_gpu,
        has_good=bool(changes.get("good")),
        is_test="pytest" in spec.repro.command,
    )
    is_plain = leads.device == "cpu" and "cuda" not in spec.repro.script
    return spec.but(
        **changes,
        check=spec.check or guess.written(),
        python=spec.python or (leads.python if leads.python in PYTHONS else None),
        device=spec.device or (None if is_plain or spec.cuda else leads.device),
        cuda=spec.cuda or (leads.variant if on_gpu and (leads.variant or "")[2:].isdigit() else None),
        leads=Leads(),
    )


def secrets_in(specs: Sequence[Spec]) -> Secrets:
    """Of a report's own variables, only those that are named as secrets count."""
    spec = specs[0]
    repros = (*(each.repro for each in specs), *spec.leads.corrections, *spec.leads.other_scripts)
    settings = [f"{name}={value}" for each in repros for name, value in each.variables.items()]
    return Secrets(spec.env, settings=[*settings, spec.cmd or "", *dotenv_texts(spec.project)])


def _leads_of(report: Report) -> Leads:
    return Leads(**{field: getattr(report, field) for field in Leads.model_fields})


def _read_from(report: Report, repro: Repro, profiles: Profiles) -> Spec:
    spec = Spec(repro=repro, leads=_leads_of(report), flaky=report.symptom.intermittent, date=report.day)
    spec = spec.but(versions=report.pins)
    return _with_table(spec, profiles) if line_of_spec_table(repro.script) else spec


def _with_table(spec: Spec, profiles: Profiles) -> Spec:
    """A spec inside a report is a stranger's. It says what the failure is, and its versions are only leads."""
    repro, leads = spec.repro, spec.leads
    try:
        own = read_spec(repro.script, profiles)
    except BadInput as problem:
        return spec.but(
            repro=repro.but(edits=(*repro.edits, f"left its [tool.bisect] unused. {problem}".rstrip(".")))
        )
    used = ("package", "bad", "good", "check", "flaky", "python", "date", "versions")
    unused = [key for key, field in KEYS.items() if key not in used and getattr(own, field)]
    edits = [f"left out the keys {', '.join(unused)}, which a report cannot set"] * bool(unused)
    package = own.package or next(iter(own.repro.packages), "")
    bad, good = (_by_name(texts, package) for texts in (own.bad, own.good))
    if bad:
        leads = leads.but(named={}, installed={}, latest_bad={}, bad=bad, good=good)
    return spec.but(
        repro=repro.but(edits=(*repro.edits, *edits)),
        check=own.check,
        flaky=own.flaky or spec.flaky,
        date=own.date or spec.date,
        versions=spec.versions | own.versions,
        leads=leads.but(
            python=own.python or leads.python, symptom=Leads().symptom if own.check else leads.symptom
        ),
    )


def _written(report: Report, profiles: Profiles) -> Spec:
    """The report that it corrects only fills in what the spec leaves open."""
    spec, leads = read_spec(report.spec, profiles), _leads_of(report)
    if spec.bad or spec.bad_lock:
        leads = Leads(**{field: getattr(leads, field) for field in _NOT_VERSIONS})
    else:
        spec = spec.but(versions=report.pins | spec.versions, date=spec.date or report.day)
    device = device_of_script(spec.repro.script, leads.hardware, leads.variant, had_cuda=None)
    return spec.but(leads=leads.but(device=device, symptom=Leads().symptom if spec.check else leads.symptom))


def _with_paths(spec: Spec, options: Options, folder: Path | None) -> Spec:
    """A spec may have come from a stranger, so it reaches no further than a script does by naming files."""
    homes = [each.resolve() for each in (folder, Path.cwd())] if folder else []

    def found(key: str, path: Path) -> Path:
        places = [Path(os.path.abspath(home / path)) for home in homes]
        place = next(filter(os.path.exists, places), places[0] if places else path)
        inside = (place.resolve().relative_to(home) for home in homes if place.resolve().is_relative_to(home))
        if not any(not any(part.startswith(".") for part in each.parts) for each in inside):
            raise BadInput(
                f"The spec's `{key}` names {path}, which is hidden or lies outside its folder and the current one: "
                f"give it with {flag_of(key)}."
            )
        return place

    changes: dict[str, Any] = {}
    for key in (each for each in PATH_KEYS if not getattr(options, each)):
        if isinstance(value := getattr(spec, key), Path):
            changes[key] = found(key, value)
        elif key == "data":
            changes[key] = tuple(found(key, each) for each in value)
    return spec.but(**changes)


def _with_flags(spec: Spec, options: Options, profiles: Profiles) -> Spec:
    """A flag takes the place of the key of its name. `--env` and `--with` do so name by name."""
    changes: dict[str, Any] = {"cmd": None, "test": None} if options.cmd or options.test else {}
    changes |= {"bad": (), "good": ()} if options.good_lock else {}
    changes |= {field: value for field in _REPLACED_BY_FLAGS if (value := getattr(options, field))}
    # A bare version on the command line is one of the package that the spec is about.
    package = "" if options.package or spec.package else next(iter(_by_name((*spec.bad, *spec.good), "")), "")
    changes |= {
        side: _in_full(texts, package) for side in ("bad", "good") if (texts := getattr(options, side))
    }
    if options.bad and (replaced := _by_name(spec.bad, spec.package or package)):
        changes["leads"] = spec.leads.but(
            bad={profiles.resolve(name): each for name, each in replaced.items() if name}
        )
    if options.before:
        changes["before"] = read_text_file(options.before)
    if options.match or options.metric:
        changes["check"] = (
            MatchesCheck(matches=options.match)
            if options.match
            else MeasuresCheck(measures=options.metric or "")
        )
    env = {each.partition("=")[0]: each for each in (*spec.env, *options.env)}
    for name in (name for name, each in env.items() if LEFT_MASKED.search(each)):
        raise BadInput(
            f"In the spec's `env`, {HIDDEN} stands for a secret: give the real value with --env {name}=VALUE."
        )
    if re.search(rf"(?:^|[\s=/:'\"]){re.escape(HIDDEN)}(?:$|[\s@'\"])", changes.get("cmd", spec.cmd) or ""):
        raise BadInput(f"In the command, {HIDDEN} stands for a secret: put the real value in its place.")
    held = {canonicalize_name(Requirement(each).name) for each in options.with_}
    kept = (each for each in spec.with_ if canonicalize_name(Requirement(each).name) not in held)
    return spec.but(**changes, env=tuple(env.values()), with_=(*kept, *options.with_))


def _in_full(versions: Sequence[str], package: str) -> tuple[str, ...]:
    return tuple(
        each if "==" in each or is_installed(each) or not package else f"{package}=={each}"
        for each in versions
    )


def _by_name(versions: Sequence[str], package: str) -> dict[str, str]:
    pairs = (each.rpartition("==") for each in versions)
    return {canonicalize_name(name or package): version for name, _, version in pairs}
