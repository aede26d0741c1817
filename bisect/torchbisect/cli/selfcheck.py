"""`bisect doctor --full`: real runs with known outcomes, through all that this machine would use. It only reads."""

import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, NamedTuple

from torchbisect.cli import selfcheck_cases as cases
from torchbisect.cli.doctor import Diagnosis, checks, gpu_check
from torchbisect.core.errors import BisectError
from torchbisect.core.values import Hardware
from torchbisect.engine import Control, investigate, try_on
from torchbisect.options import Options
from torchbisect.profiles import Profiles
from torchbisect.render import headline, wording
from torchbisect.report import read_source
from torchbisect.sandbox.variants import choose_variant
from torchbisect.spec import read_spec
from torchbisect.verdict import Verdict

Result = Literal["ok", "FAIL", "not run"]
Answer = tuple[Result, str]
# For each search or try. The first clone of torch takes most of it on a slow line.
BUDGET = 30 * 60.0


class Row(NamedTuple):
    name: str
    result: Result
    detail: str
    seconds: float | None = None


class SelfCheck:
    def __init__(self, options: Options, machine: Hardware, control: Control) -> None:
        # A run that is replayed from the journal would show nothing about the machine as it is now.
        self._options = options.but(fresh=True, budget=BUDGET, compile="none")
        self._machine, self._control = machine, control
        self._verdict: Verdict | None = None

    def installed(self, on: str) -> Iterator[Row]:
        """The GPU part alone, which then needs no engine and no network."""
        gpu = _row(gpu_check(self._machine, None))
        yield gpu if self._machine.gpus else gpu._replace(result="FAIL")
        yield from self._gpu_rows(on, "" if self._machine.gpus else "There is no GPU.")

    def everything(self) -> Iterator[Row]:
        found = {each.name: each for each in checks(self._options)}
        yield from map(_row, found.values())
        yield self._timed("GitHub issue", self._issue)
        blocked = "" if "probe" in found and found["probe"].ok else "No probe runs here."
        no_gpu = "" if found["GPU"].ok and self._machine.gpus else "There is no GPU that a probe can use."
        gpu_rows = []
        for row in self._gpu_rows("latest", blocked or no_gpu):
            gpu_rows.append(row)
            yield row
        # A faulty GPU, or one that is newer than these releases, must not hide how the rest does.
        fits = gpu_rows[0].result == "ok" and choose_variant(None, self._machine, [cases.REGRESSION.variant])
        yield self._timed("releases", partial(self._releases, on_gpu=bool(fits)), blocked)
        yield self._timed("commit", self._commit, "" if self._verdict else "The releases were not found.")
        no_index = "" if "nightly index" in found else "--no-upstream leaves no index of nightlies."
        yield self._timed("nightly", self._nightly, blocked or no_index)

    def _gpu_rows(self, on: str, why_not: str) -> Iterator[Row]:
        for case in cases.GPU_CASES:
            yield self._timed(case.name, partial(self._gpu, case, on), why_not)

    def _timed(self, name: str, check: Callable[[], Answer], why_not: str = "") -> Row:
        if self._control.stop.is_set():
            return Row(name, "not run", "The check was stopped.")
        if why_not:
            return Row(name, "not run", why_not)
        began = time.monotonic()
        try:
            result, detail = check()
        except BisectError as error:
            result, detail = "FAIL", str(error)
        if result == "FAIL" and self._control.stop.is_set():
            result, detail = "not run", "The check was stopped."
        return Row(name, result, detail, None if result == "not run" else time.monotonic() - began)

    def _issue(self) -> Answer:
        if self._options.no_upstream and not os.environ.get("GITHUB_API_URL"):
            return "not run", "--no-upstream forbids asking GitHub."
        report = read_source(cases.ISSUE, Profiles(), upstream=not self._options.no_upstream, network=False)
        if not report.repros:
            return "FAIL", f"{cases.ISSUE} was fetched, but its script was not found."
        return "ok", f"The script in {cases.ISSUE} was fetched and read."

    def _gpu(self, case: cases.GpuCase, on: str) -> Answer:
        return self._try(case.spec, self._options.but(device="cuda"), on, case.fails, case.shows)

    def _nightly(self) -> Answer:
        return self._try(cases.NIGHTLY, self._options.but(device="cpu"), "nightly", False, "A sum is right")

    def _try(self, spec: str, options: Options, on: str, fails: bool, shows: str) -> Answer:
        verdict = try_on(read_spec(spec), options, [on], self._control).verdict
        if verdict.status != ("found" if fails else "not-reproduced"):
            return "FAIL", _account(verdict)
        versions = ", ".join(f"{name} {version}" for name, version in verdict.reported.items())
        return "ok", f"{shows}, on {versions} {_where(verdict)}."

    def _search(self, options: Options) -> Verdict:
        known = cases.REGRESSION
        options = options.but(package=known.package, good=(known.good,), bad=(known.bad,), only_range=True)
        return investigate(read_spec(known.spec), options, self._control).verdict

    def _releases(self, *, on_gpu: bool) -> Answer:
        known, device = cases.REGRESSION, "cuda" if on_gpu else "cpu"
        self._options = self._options.but(device=device)
        verdict = self._search(self._options.but(until="releases"))
        found = [(each.change, each.releases) for each in verdict.findings]
        if found != [("regression", (known.good, known.bad))]:
            return "FAIL", f"{known.good} should pass and {known.bad} fail. {_account(verdict)}"
        self._verdict = verdict
        return (
            "ok",
            f"{known.package} {known.good} passes and {known.bad} fails, on {device} {_where(verdict)}.",
        )

    def _commit(self) -> Answer:
        known = cases.REGRESSION
        if self._options.no_upstream and not self._options.repo:
            return "not run", f"--no-upstream forbids cloning, and --repo {known.package}=CLONE is not given."
        verdict = self._search(self._options)
        if [each.commit for each in verdict.findings] != [known.commit]:
            return "FAIL", f"The commit should be {known.commit[:7]}. {_account(verdict)}"
        source = "the clone that --repo names" if self._options.repo else "a clone from GitHub"
        return "ok", f"{known.commit[:7]} was proved in {len(verdict.probes)} runs, with {source}."


def _row(found: Diagnosis) -> Row:
    return Row(found.name, "ok" if found.ok else "FAIL", f"{found.detail} {found.remedy}".strip())


def _where(verdict: Verdict) -> str:
    return "in a container" if verdict.sandbox == "docker" else "as a local process"


def _account(verdict: Verdict) -> str:
    """What a verdict that is not the known one says for itself."""
    skips = (f"A run was skipped: {each.reason}" for each in verdict.probes if each.result == "skip")
    notes = (note for finding in verdict.findings for note in finding.notes)
    parts = [headline(verdict), wording.explanation(verdict), next(skips, None), *notes, *verdict.notes]
    return " ".join(f"{each.rstrip('.')}." for each in dict.fromkeys(parts) if each)
