"""Specs that go beyond what the report says. One counts only by a failure that the report describes."""

from torchbisect.report.model import Repro, Symptom
from torchbisect.report.script.observing import beside_reference
from torchbisect.report.script.on_cpu import on_cpu
from torchbisect.spec.model import Spec


def other_scripts(spec: Spec) -> list[Spec]:
    """The thread's other scripts, and the first one set beside its eager run. A check that was given is obeyed."""
    if spec.check or spec.cmd or spec.test:
        return []
    leads, symptom = spec.leads, spec.leads.symptom
    found = [_guess(spec, each, symptom, is_a_correction=True) for each in leads.corrections]
    found += [_guess(spec, each, _quoted_only(symptom)) for each in leads.other_scripts]
    # A variable that the report names may be how to avoid the failure, or what should have avoided it.
    kept = {name: value for name, value in spec.repro.variables.items() if name == "TORCH_LOGS"}
    if unset := [name for name in spec.repro.variables if name not in kept]:
        edits = (*spec.repro.edits, f"left {', '.join(unset)} unset")
        bare = _guess(spec, spec.repro.but(variables=kept, edits=edits), _quoted_only(symptom))
        found.append(bare.but(leads=bare.leads.but(is_only_offered=True)))
    is_in_passing = symptom.raised and not symptom.raised.frames and symptom.has_other_trouble
    may_be_wrong = symptom.kind in ("none", "exception") and (is_in_passing or not symptom.raised)
    if may_be_wrong and (compared := beside_reference(spec.repro, against_cpu=False)):
        found.append(_guess(spec, compared, Symptom(kind="wrong-result")))
    return found


def on_the_cpu(spec: Spec) -> Spec | None:
    """None if the device was asked for, or is more than a name."""
    if spec.device or spec.cuda or spec.cmd or spec.test or not spec.leads.is_from_a_report:
        return None
    symptom = spec.leads.symptom
    if symptom.kind in ("slow", "memory", "hang") or not (moved := on_cpu(spec.repro)):
        return None
    # A value that the report quotes may be the CPU's own right one, and an unquoted error the CPU's own limit.
    guess = _guess(spec, moved, _quoted_only(symptom).but(actual=(), expected=()))
    return guess.but(device="cpu", leads=guess.leads.but(rivals=()))


def _quoted_only(symptom: Symptom) -> Symptom:
    """With no names, an error has to be quoted to count. A log's lines are still found by them."""
    return symptom if symptom.logged else symptom.but(names=())


def _guess(spec: Spec, repro: Repro, symptom: Symptom, *, is_a_correction: bool = False) -> Spec:
    leads = spec.leads.but(symptom=symptom, is_a_guess=True, is_a_correction=is_a_correction)
    return spec.but(repro=repro, leads=leads.but(corrections=(), other_scripts=()))
