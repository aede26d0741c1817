"""A report as the object that `bisect extract --json` prints."""

from typing import Any

from torchbisect.report.model import Report, Repro


def extract_json(report: Report) -> dict[str, Any]:
    symptom = report.symptom
    repro = report.repros[0] if report.repros else None
    return {
        "schema": 1,
        "title": report.title,
        "runnable": repro is not None,
        **_script(repro),
        "alternatives": [_script(each) for each in report.repros[1:]],
        "missing": list(report.missing),
        "links": list(report.links),
        "bad": report.bad,
        "good": report.good,
        "named": {name: list(versions) for name, versions in report.named.items()},
        "day": report.day and report.day.isoformat(),
        "built_from": report.built_from,
        "pins": report.pins,
        "locks": report.locks and [{pin.name: pin.version for pin in each.pins} for each in report.locks],
        "python": report.python,
        "device": report.device,
        "variant": report.variant,
        "hardware": report.hardware.model_dump(mode="json", exclude_defaults=True),
        "symptom": symptom.kind,
        "exception": symptom.raised.type if symptom.raised and symptom.kind == "exception" else None,
        "message": symptom.raised.message if symptom.raised else None,
        "signal": symptom.signal,
        "actual": [each.model_dump() for each in symptom.actual],
        "expected": [each.model_dump() for each in symptom.expected],
        "logged": symptom.logged and symptom.logged.model_dump(mode="json"),
        "intermittent": symptom.intermittent,
        "factor": symptom.factor,
    }


def _script(repro: Repro | None) -> dict[str, Any]:
    if repro is None:
        return {
            "script": None,
            "edits": [],
            "command": [],
            "variables": {},
            "packages": [],
            "requirements": [],
        }
    return repro.model_dump(mode="json")
