"""From a test to a script that needs only the package at fault, by way of the calls that the test makes."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from torchbisect.core.outcomes import Call
from torchbisect.core.probe import Run
from torchbisect.investigation.experiment import Experiment
from torchbisect.investigation.tester import Host, Trial
from torchbisect.judge.obstacles import obstacle
from torchbisect.judge.wording import alike
from torchbisect.pycode import syntax
from torchbisect.report.model import Repro
from torchbisect.spec import Spec, write_spec
from torchbisect.suite.causes import Found
from torchbisect.suite.failures import Failure
from torchbisect.suite.sides import Sides

MOST_DIFFERING = 3
ATTEMPTS = 2


def reduce(
    found: Found, original: Failure, test: Experiment, modules: Sequence[str], host: Host
) -> str | None:
    """A spec that passes and fails on the two sides of the cause. `test` runs a test with the `original` failure."""
    variables = test.repro.variables | {"BISECT_CALLS": ",".join(modules)}
    good, bad = _on_both(test.but(repro=test.repro.but(variables=variables)), found.sides, 0, host)
    for script in dict.fromkeys(_scripts(good.calls, bad.calls)):
        if not syntax.parse(script):
            continue
        alone = Experiment(repro=Repro(script=script), device=test.device, timeout=test.timeout)
        failures = []
        for attempt in range(ATTEMPTS):
            passing, failing = _on_both(alone, found.sides, attempt, host)
            if obstacle(passing) or not (failing.raised or failing.signal):
                break
            failures.append(Failure.ending(failing, is_shared=False))
        if len(failures) < ATTEMPTS or not (check := failures[0].check(failures[1])):
            continue
        # Two releases differ in much else, so there only the test's own error shows that it is the same change.
        error, own = failures[0].raised, original.raised
        if found.cause.precision != "release" or (
            error and own and error.type != "AssertionError" and alike(own, error)
        ):
            finding = found.cause.finding
            ends = [
                (f"{finding.package}=={each}",) if each else () for each in finding.releases or (None, None)
            ]
            before, after = ends if finding.change == "regression" else ends[::-1]
            packages = (
                finding.package,
                *["numpy"] * ("import numpy" in script and finding.package != "numpy"),
            )
            return write_spec(
                Spec(good=before, bad=after, check=check, repro=Repro(script=script, packages=packages))
            )
    return None


def _on_both(experiment: Experiment, sides: Sides, attempt: int, host: Host) -> list[Run]:
    trials = [Trial(experiment, side, attempt, attempt) for side in sides]
    runs = {id(each.trial): each.run for each in host.tester.test(trials)}
    return [runs[id(each)] for each in trials]


def _scripts(good: Sequence[Call], bad: Sequence[Call]) -> Iterator[str]:
    """The statement that failed, and then the calls whose results differ between the two sides."""
    yield from (_script(each, each.source) for each in bad if not each.name and each.imports)
    yield from (_script(each, each.source) for each in bad if each.source.startswith(("import ", "from ")))
    before, after = ([each for each in calls if each.name] for calls in (good, bad))
    matcher = SequenceMatcher(
        None, [each.name for each in before], [each.name for each in after], autojunk=False
    )
    pairs = [
        (before[at + step], after[to + step])
        for at, to, size in matcher.get_matching_blocks()
        for step in range(size)
    ]
    differing = [one for one, other in pairs if one.result != other.result]
    # The first difference may be only noise or a random draw, and the last is nearest to the failure.
    for call in dict.fromkeys([*differing[: MOST_DIFFERING - 1], *differing[-1:]]):
        yield _script(call, _expecting(call))
    # A call that crashed or raised has no result.
    yield from (_script(each, each.source) for each in before[len(after) :][:1] + after[-1:])


def _expecting(call: Call) -> str:
    if call.result is None:
        return call.source
    if "torch.tensor(" in call.result:
        comparison = "torch.testing.assert_close(result, expected, equal_nan=True)"
    elif "numpy.array(" in call.result:
        comparison = "numpy.testing.assert_allclose(result, expected)"
    else:
        comparison = (
            'assert result == expected and type(result) is type(expected), f"{result!r} is not {expected!r}"'
        )
    return f"result = {call.source}\nexpected = {call.result}\n{comparison}"


def _script(call: Call, body: str) -> str:
    imports = "".join(f"import {name}\n" for name in call.imports)
    return f"{imports}\n{body}\n".lstrip("\n")
