"""Events in, a `Verdict` out. It is sound after any event, so an investigation may end anywhere."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from torchbisect.core.probe import Candidate, Source
from torchbisect.investigation import events as on
from torchbisect.investigation.events import Detail, Event, Note, note
from torchbisect.investigation.points import Edge, Place
from torchbisect.investigation.tester import Tested
from torchbisect.judge.judgement import Judgement
from torchbisect.profiles import Profiles
from torchbisect.pycode.functions.hunks import by_definition
from torchbisect.render.differences import differences
from torchbisect.render.notes import phrase, sentence
from torchbisect.render.plot_readings import readings
from torchbisect.report.model import Leads
from torchbisect.spec.writing import write_check, write_spec
from torchbisect.verdict import ONLY_TRACED, UNDECIDED, Download, Finding, ProbeRecord, Progress, Verdict


@dataclass
class Fold:
    leads: Leads
    profiles: Profiles
    facts: Verdict = field(default_factory=lambda: Verdict(status="inconclusive"))
    progress: Progress = field(default_factory=lambda: Progress(stage="reading"))
    shell: str = ""
    """The command that opens a shell, less its versions."""
    missing: tuple[str, ...] = ()
    """What a report with nothing to run lacks."""
    probes: dict[Tested, ProbeRecord] = field(default_factory=dict)
    _tried: dict[Place, on.Tried] = field(default_factory=dict)
    _findings: dict[Edge | None, Finding] = field(default_factory=dict)
    _found: dict[Edge, on.Found] = field(default_factory=dict)
    _isolated: dict[Edge, str] = field(default_factory=dict)
    _bracket: Edge | None = None

    def verdict(self) -> Verdict:
        order = sorted(self._findings, key=lambda edge: edge is not None and not self._found[edge].leads)
        findings = [self._findings[edge] for edge in order]
        if edge := self._bracket:
            findings.append(Finding(package=edge.package, change=edge.change, between=_labels(edge)))
        tried = sorted(self._tried.values(), key=lambda each: (each.mark.package, each.order))
        verdict = self.facts.but(
            findings=tuple(findings),
            probes=tuple(self.probes.values()),
            tried=tuple(each.mark for each in tried),
            measured=readings(tried),
        )
        if self._findings:
            only_a_change = verdict.only_a_change and bool(self._found)
            return verdict.but(
                status="found", reason=None, reason_code=None, reproduced=True, only_a_change=only_a_change
            )
        if verdict.matched and verdict.status == "inconclusive" and not (verdict.reason or verdict.stopped):
            verdict = verdict.but(reason=sentence(note("none-passes")), reason_code="none-passes")
        if verdict.reason_code in ("none-passes", "noisy"):
            verdict = verdict.but(
                next_flags=("--runs=20" if verdict.reason_code == "noisy" else "--good=VERSION",)
            )
        return verdict.but(only_a_change=verdict.only_a_change and bool(findings))

    def add(self, event: Event) -> None:
        if isinstance(event, on.Progressed):
            self._progressed(event)
        elif isinstance(event, on.Bisected):
            self._bisected(event)
        else:
            changes = self._told(event) if isinstance(event, on.Told) else self._observed(event)
            self.facts = self.facts.but(**changes)

    def _progressed(self, event: on.Progressed) -> None:
        match event:
            case on.Entered(stage):
                self.progress = Progress(stage=stage)
            case on.Doing(what, steps_left):
                self.progress = self.progress.but(doing=phrase(what), steps_left=steps_left, download=None)
            case Download():
                self.progress = self.progress.but(download=event)
            case on.Probed(tested, judgement):
                stage = self.probes[tested].stage if tested in self.probes else self.progress.stage
                self.probes[tested] = _record(stage, tested, judgement)
                self.progress = self.progress.but(download=None)
                if python := tested.trial.candidate.installed:
                    self.add(note("installed", python=python))
                if tested.run.ending == "exit" and tested.run.detail:
                    self.add(note("extensions-unbuilt", text=tested.run.detail))
                if tested.run.lean:
                    self.add(note("lean"))
                for origin in sorted(
                    {url.split("/")[2] for url in tested.run.downloads if url.count("/") > 1}
                ):
                    self.add(note("downloads", host=origin))
            case on.Tried(point):
                self._tried[point.place] = event
                if (mark := event.mark).result == "bad":
                    # A flaky repro can pass on the newest build by luck, and fail there in a later run.
                    newest = (
                        mark if (each.package, each.version) == (mark.package, mark.version) else each
                        for each in self.facts.newest
                    )
                    self.facts = self.facts.but(newest=tuple(newest))

    def _observed(self, event: on.Observed) -> dict[str, Any]:
        match event:
            case on.Started(sandbox, machine):
                return {"sandbox": sandbox, "machine": machine}
            case on.Prepared(repro, candidate, versions):
                facts: dict[str, Any] = {"script": repro.script or None, "edits": repro.edits}
                if candidate and self.facts.machine:
                    facts["reported"] = _packages(candidate.but(forced=()))
                    facts["differences"] = differences(self.leads, self.facts.machine, candidate)
                    facts["environment"] = {"python": candidate.python, **versions} if versions else {}
                return facts
            case on.Specified(spec):
                return {"spec": write_spec(spec), "check": spec.check and write_check(spec.check)}
            case on.NeedsDevice(device, machine):
                return {"needs_device": device, "differences": differences(self.leads, machine, None)}
            case on.Matched(description, reproduced):
                return {"matched": description, "reproduced": reproduced}
            case on.OnlyAChange():
                return {"only_a_change": True}
            case on.Newest(marks, doubts):
                worded = (
                    each.but(result="skip", reason=phrase(doubts[each]), reason_code="avoids-the-failure")
                    if each in doubts
                    else each
                    for each in marks
                )
                return {"newest": tuple(worded)}
            case on.Unsupported(why):
                return {"unsupported": sentence(why)}
            case on.Backend(name):
                return {"backend": name}
            case on.CompilerPass(subsystem, name):
                return {"compiler_subsystem": subsystem, "compiler_pass": name or None}
            case on.Shrunk(script):
                return {"shrunk": script}
            case on.Verified(fix, fixes):
                return {"fix": fix, "fixes": fixes}

    def _told(self, event: on.Told) -> dict[str, Any]:
        match event:
            case Note():
                return _noted(self.facts, [event])
            case on.Suggested(flag) if flag.startswith("--base-image") and self.facts.sandbox != "docker":
                return _noted(self.facts, [note("install-it-here")])
            case on.Suggested(flag) if flag.startswith(("--with", "--bad")) and any(
                each.installed for each in self.probes.values()
            ):
                return {}
            case on.Suggested(flag):
                return {"next_flags": tuple(dict.fromkeys((*self.facts.next_flags, flag)))}
            case on.Concluded(status, why):
                missing = self.missing if status == "no-repro" else self.facts.missing
                return {
                    "status": status,
                    "reason": why and sentence(why),
                    "reason_code": why and why.code,
                    "missing": missing,
                }
            case on.Proposed(spec):
                return {"other_specs": (*self.facts.other_specs, write_spec(spec))}
            case on.Rewritten(model, diff):
                return {"model": model, "model_diff": diff or None}
            case on.Lacks(what):
                return {"missing": (what,)}
            case on.Interrupted(why):
                return {"stopped": sentence(why), "stopped_code": why.code}

    def _bisected(self, event: on.Bisected) -> None:
        if isinstance(event, on.About):
            finding = self._findings[event.edge]
            self._findings[event.edge] = finding.but(**self._detailed(finding, event.edge, event.detail))
            return
        self._bracket = event.edge if isinstance(event, on.Bracketed) else None
        if isinstance(event, on.Refuted):
            del self._findings[event.edge], self._found[event.edge]
        elif isinstance(event, on.NeverWorked):
            ends = (None, event.first.label)
            finding = Finding(package=event.first.package, change="never-worked", releases=ends, between=ends)
            self._findings[None] = finding.but(**_noted(finding, [event.why]))
        elif isinstance(event, on.Found):
            edge, self._found[event.edge] = event.edge, event
            self._findings[edge] = Finding(
                package=edge.package,
                change=edge.change,
                releases=_labels(edge) if edge.before.kind == edge.after.kind == "release" else None,
                held=dict(event.held),
                repository=self.profiles[edge.package].repository,
                shells=tuple(f"{self.shell} {_on(side)}" for side in event.sides if self.shell),
                **_narrowest(edge),
            ).but(counts=event.counts)

    def _detailed(self, finding: Finding, edge: Edge, detail: Detail) -> dict[str, Any]:
        match detail:
            case Note():
                return _noted(finding, [detail])
            case on.NarrowedToNightlies(narrower, counts):
                return _narrowest(narrower or edge) | {"counts": counts}
            case on.Recounted(counts):
                is_shown = [each.label for each in finding.counts or ()] == [each.label for each in counts]
                return {"counts": counts} if is_shown else {}
            case on.BlameMoved(package, releases, notes):
                facts = {"package": package, "repository": self.profiles[package].repository}
                return (
                    facts
                    | {"releases": finding.releases and releases}
                    | _noted(finding.but(notes=(), note_codes=()), notes)
                )
            case on.Isolated(changes, why):
                codes = dict(zip(finding.notes, finding.note_codes, strict=True))
                codes.pop(self._isolated.pop(edge, ""), None)
                if why:
                    self._isolated[edge], codes[sentence(why)] = sentence(why), why.code
                return {"changes": changes, "notes": tuple(codes), "note_codes": tuple(codes.values())}
            case on.Suspected(suspects, commit_range, missing, checks):
                commits = {commit.hash: commit for commit in suspects}
                return {
                    "likely": suspects[0].hash if missing else None,
                    "missing_check": missing,
                    "checks": dict(checks),
                    "suspects": tuple(commits),
                    "commits": commits,
                    "commit_range": commit_range,
                }
            case on.Named(commit, method, counts):
                has_gaps = {"versions-untestable", "releases-unrun"} & {*finding.note_codes}
                if not commit.first_release and finding.releases and not has_gaps:
                    commit = commit.but(first_release=finding.releases[1])
                sides = [note("with-commit", commit=commit.hash), note("parent")]
                if method in ("revert", "graft"):
                    wheel = {"version": counts[0].label}
                    sides = [note("wheel", **wheel), note("wheel-without", commit=commit.hash, **wheel)]
                elif method == "function":
                    sides[0] = note("code-of-commit", commit=commit.hash)
                labels = sides if finding.change == "regression" else sides[::-1]
                return {
                    "commit": commit.hash,
                    "evidence": "revert" if method in ("revert", "graft") else "parent",
                    "proved_by": method,
                    "commits": {commit.hash: commit},
                    "counts": tuple(
                        each.but(label=phrase(label)) for each, label in zip(counts, labels, strict=True)
                    ),
                    "suspects": (),
                    **dict.fromkeys(("commit_range", "likely", "missing_check")),
                }


def _labels(edge: Edge) -> tuple[str, str]:
    return edge.before.label, edge.after.label


def _narrowest(edge: Edge) -> dict[str, Any]:
    return {
        "between": _labels(edge),
        "nightlies": _labels(edge) if edge.before.kind == edge.after.kind == "nightly" else None,
    }


def _noted(holder: Verdict | Finding, notes: Sequence[Note]) -> dict[str, Any]:
    codes = dict(zip(holder.notes, holder.note_codes, strict=True)) | {
        sentence(each): each.code for each in notes
    }
    return {"notes": tuple(codes), "note_codes": tuple(codes.values())}


def _pins(requirements: Sequence[str]) -> dict[str, str]:
    return dict(text.split("==", 1) for text in requirements if "==" in text)


def _packages(candidate: Candidate) -> dict[str, str]:
    """The versions that set a candidate apart: its sources, and what was swapped in."""
    sources = {
        each.package: (each.graft or each).commit or each.python_from or each.version
        for each in candidate.sources
    }
    return sources | _pins(candidate.forced)


def _on(candidate: Candidate) -> str:
    specs = [f"--on={name}=={version}" for name, version in _packages(candidate).items()]
    variant = [f"--cuda={candidate.variant}"] * candidate.variant[2:].isdigit()
    return shlex.join([*specs, f"--python={candidate.python}", *variant])


def _way(source: Source) -> str:
    """A graft of no files only watches the wheel."""
    return "wheel" if source.graft and not source.graft.units else source.via


def _record(stage: str, tested: Tested, judgement: Judgement) -> ProbeRecord:
    trial, candidate = tested.trial, tested.trial.candidate
    result, reason, code = judgement.result, judgement.reason, str(judgement.code)
    changed = [each for each in candidate.sources if _way(each) != "wheel"]
    ways = {_way(each) for each in changed}
    if trial.trace and trial.experiment.exclusive:
        result, reason, code = "skip", ONLY_TRACED, "only-traced"
    elif result == "again":
        reason, code = UNDECIDED, "undecided"
    return ProbeRecord(
        packages=_packages(candidate),
        via="build" if "build" in ways else "graft" if "graft" in ways else "overlay" if ways else "wheel",
        result="skip" if result == "again" else result,
        reason=reason,
        reason_code=code,
        python=candidate.python,
        stage=stage,
        seconds=round(tested.run.seconds, 2),
        reverted="revert" in ways,
        applied="apply" in ways,
        functions=tuple(
            one.name or one.path for each in candidate.sources for one in by_definition(each.swapped)
        ),
        wheels={each.package: each.version for each in changed},
        as_of=candidate.as_of.isoformat(),
        pins=_pins(candidate.requirements),
        variant=candidate.variant,
        backend=trial.experiment.backend,
        passes=(passes.subsystem, passes.first) if (passes := trial.experiment.passes) else None,
        traced=trial.trace,
        installed=candidate.installed,
    )
