"""How this machine differs from the reporter's: the first suspect when a report does not reproduce."""

from collections import Counter

from torchbisect.core.probe import Candidate
from torchbisect.core.values import Hardware
from torchbisect.report.model import Leads

_OTHER_SYSTEMS = ("windows", "win1", "mac", "darwin", "os x")
_SAME_ARCHITECTURE = {"amd64": "x86_64", "x86-64": "x86_64", "arm64": "aarch64"}


def differences(report: Leads, here: Hardware, candidate: Candidate | None) -> tuple[str, ...]:
    if not report.is_from_a_report:
        return ()
    there = report.hardware
    on_gpu = report.device != "cpu"
    pairs = [
        (
            "system",
            here.os or "Linux",
            there.os if any(name in there.os.lower() for name in _OTHER_SYSTEMS) else "",
        ),
        ("architecture", _architecture(here), _architecture(there)),
        ("CPU", here.cpu, there.cpu),
        ("GPU", _gpus(here), _gpus(there) if there.gpus else ""),
        ("driver", here.driver or "none", there.driver if on_gpu else ""),
        ("Python", candidate.python if candidate else "", report.python or ""),
        ("build", candidate.variant if candidate else "", report.variant or "" if on_gpu else ""),
    ]
    found = [
        f"{name}: {mine} here, {theirs} in the report"
        for name, mine, theirs in pairs
        if mine and theirs and mine != theirs
    ]
    if not there.cpu and not there.gpus:
        mine = ", ".join(filter(None, (here.cpu, here.architecture, f"GPU: {_gpus(here)}")))
        found.append(f"its hardware is not described, and this is {mine}")
    return tuple(found) or ("none that the report shows",)


def _architecture(hardware: Hardware) -> str:
    return _SAME_ARCHITECTURE.get(hardware.architecture.lower(), hardware.architecture.lower())


def _gpus(hardware: Hardware) -> str:
    return ", ".join(f"{count} x {name}" for name, count in Counter(hardware.gpus).items()) or "none"
