"""A dependency that imports a package without declaring it. The reporter had it, as nearly everybody does."""

from dataclasses import replace

from torchbisect.investigation.runs import Sample
from torchbisect.investigation.stages.hypotheses import Hypothesis, Request, is_allowed
from torchbisect.judge.exceptions import missing_name
from torchbisect.judge.wording import unwrapped
from torchbisect.pycode.modules import distribution
from torchbisect.spec import Spec

# Any other name in an error may be a private module's, and must not be sought on a public index.
_WIDESPREAD = frozenset(
    """attrs einops jinja2 matplotlib numpy packaging pandas pillow protobuf psutil pytest pyyaml regex requests
    scipy setuptools six sympy tabulate tqdm typing-extensions""".split()  # noqa: SIM905
)


class Undeclared(Exception):
    def __init__(self, package: str) -> None:
        self.package = package

    def added_to(self, request: Request) -> Request:
        def added(spec: Spec) -> Spec:
            return spec.but(repro=spec.repro.but(packages=(*spec.repro.packages, self.package)))

        return replace(request, specs=[*map(added, request.specs)], guesses=[*map(added, request.guesses)])


def check_declared(hypothesis: Hypothesis, sample: Sample, request: Request) -> None:
    """Raises `Undeclared` if that is why the run ended. A written check and a checkout get nothing added."""
    spec, profiles = hypothesis.spec, hypothesis.candidates.profiles
    if spec.check or spec.project or hypothesis.subject.is_installed:
        return
    for error in (each for each in unwrapped(sample.run.raised) if each.type == "ModuleNotFoundError"):
        package = distribution(missing_name(error) or "", profiles)
        if package in _WIDESPREAD - {*spec.repro.packages} and is_allowed(package, request.options, profiles):
            raise Undeclared(package)
