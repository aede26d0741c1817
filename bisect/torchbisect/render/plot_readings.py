"""The numbers behind a measured regression, by version."""

from collections.abc import Sequence

from torchbisect.investigation.events import Tried
from torchbisect.judge.checks.measures import Measures
from torchbisect.verdict import Measured, Readings

_UNITS = {"time": ("s", 1), "memory": ("MB", 2**20), "gpu-memory": ("MB", 2**20), "printed": ("", 1)}


def readings(tried: Sequence[Tried]) -> Measured | None:
    """`tried` are in their packages' order. None unless two versions were measured and compared."""
    signatures = (each.signature for each in tried if isinstance(each.signature, Measures))
    if not (signature := next((each for each in signatures if each.good), None)):
        return None
    (unit, size), versions = _UNITS[signature.quantity], []
    for each in sorted(tried, key=lambda each: (each.mark.package, each.mark.nightly)):
        if amounts := tuple(
            amount / size for run in each.runs if (amount := signature.amount(run)) is not None
        ):
            mark = each.mark
            versions.append(
                Readings(package=mark.package, version=mark.version, result=mark.result, amounts=amounts)
            )
    if len(versions) < 2:
        return None
    return Measured(
        what=signature.description,
        unit=unit,
        better="higher" if signature.higher_is_better else "lower",
        versions=tuple(versions),
    )
