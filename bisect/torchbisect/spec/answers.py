"""From a language model's answer to a spec that is granted nothing that the report itself could not have."""

import ast
import difflib
import re

from torchbisect.core.errors import BadInput
from torchbisect.core.values import Raised
from torchbisect.judge.check import holds
from torchbisect.profiles import Profiles
from torchbisect.pycode import modules, syntax
from torchbisect.pycode.header import split_header
from torchbisect.pycode.script import Script
from torchbisect.report import Repro, read_script
from torchbisect.report.model import Symptom
from torchbisect.report.prose import keywords
from torchbisect.report.script.observing import beside_reference, reference_in
from torchbisect.report.structure import tracebacks
from torchbisect.report.structure.pieces import pieces_of
from torchbisect.spec.language_model import Answer
from torchbisect.spec.model import Spec
from torchbisect.spec.subject import choose_subject

_LONGEST_SCRIPT = 16_000
# With these a script can fail by itself, or on the versions and in the modes that it picks.
_STAGING = frozenset(
    """exec eval __import__ ctypes signal subprocess faulthandler kill abort _exit throw setattr patch mock
    __version__ git_version metadata environ getenv is_compiling is_dynamo_compiling""".split()  # noqa: SIM905
)


def spec_from(answer: Answer, read: Spec, model: str, profiles: Profiles) -> Spec:
    """`read` is what the rules made of the report. `BadInput` tells the model why its answer is not run."""
    repro, diff = _repro(answer.script, read, model, profiles)
    symptom = _symptom(answer, read)
    if answer.failure == "differs_from_eager":
        if not (compared := beside_reference(repro, against_cpu=False)):
            raise BadInput("the script must use torch.compile, print steady results and assert nothing")
        repro = compared
    leads = read.leads.but(symptom=symptom, rivals=(), is_a_guess=True, model=model, model_diff=diff)
    if answer.version:
        if not re.fullmatch(r"\d{1,4}(?:\.\d{1,4}){1,2}", answer.version):
            raise BadInput("the version is not a release such as 2.4.1")
        if subject := choose_subject(read, repro, profiles):
            leads = leads.but(bad=leads.bad | {subject.package: answer.version}, built_from={})
    return read.but(repro=repro, leads=leads)


def _repro(script: str, read: Spec, model: str, profiles: Profiles) -> tuple[Repro, str]:
    """The script to run, and its diff from the report's."""
    own, text = read.repro, read.leads.text
    script = header.rest if (header := split_header(script)) else script
    if not script.strip() or script.strip() == own.script.strip():
        if not own.script:
            raise BadInput("it has no script, and the report has none that runs")
        return own, ""
    if len(script) > _LONGEST_SCRIPT or not syntax.compiles(script) or not (code := Script.of(script)):
        raise BadInput(f"the script is not valid Python of at most {_LONGEST_SCRIPT:,} characters")
    if code.undefined:
        raise BadInput(f"the script uses {code.undefined[0][:40]} without a definition")
    if reference_in(script):
        raise BadInput("the script may not print a reference run of its own")
    if staging := _staging(code, own.script):
        raise BadInput(f"the script adds a use of {staging[0]}, with which it could stage the failure")
    if patched := _patched(code, text):
        raise BadInput(f"the script sets {patched[:80]}, which the report does not")
    # Models make up the names of packages, and anyone can publish under such a name.
    for name in code.modules:
        is_named = re.search(rf"(?:import|from) {re.escape(name)}\b", text) and not modules.is_local(name)
        if not is_named and name not in (*profiles.modules(), "numpy"):
            raise BadInput(f"the script imports {name[:40]}, which is no package that the report imports")
    mark = f"the language model {model} {'changed' if own.script else 'wrote'} the script"
    repro = read_script(f"# Not the reporter's own: {mark}.\n{script}", profiles)
    lines = (each.strip("\n").splitlines() for each in (own.script or _code_in(text), script))
    diff = "\n".join(difflib.unified_diff(next(lines), next(lines), "report", "model", lineterm=""))
    return repro.but(edits=(mark, *repro.edits), variables=own.variables, requirements=own.requirements), diff


def _staging(code: Script, own: str) -> list[str]:
    used = {node.id for node in code.nodes if isinstance(node, ast.Name)}
    # A module's `eval()` is a method, and harmless.
    used |= {node.attr for node in code.nodes if isinstance(node, ast.Attribute)} - {"eval"}
    used |= {part for line in code.imports.values() for part in re.findall(r"\w+", line)}
    return sorted(used & _STAGING - set(re.findall(r"(?<![\w.])eval\b|\b(?!eval\b)\w+", own)))


def _patched(code: Script, report: str) -> str | None:
    """A script that changes the package can make it fail where it has no bug."""
    stores = (
        each for each in code.nodes if isinstance(each, ast.Attribute) and not isinstance(each.ctx, ast.Load)
    )
    targets = (ast.unparse(each) for each in stores)
    return next(
        (each for each in targets if not re.fullmatch(r"self\.\w+", each) and each not in report), None
    )


def _code_in(report: str) -> str:
    return "\n\n".join(each.text for each in pieces_of(report, opening=True) if each.kind == "code")


def _symptom(answer: Answer, read: Spec) -> Symptom:
    """Only the report can say what the failure is, so all that is quoted has to stand in it."""
    known, text = read.leads.symptom, read.leads.text
    if answer.failure == "crash":
        if not keywords.tells_of_hard_crash(text):
            raise BadInput("the report tells of no crash")
        return Symptom(kind="crash", signal=known.signal or "SIGSEGV")
    if answer.failure == "differs_from_eager":
        if not keywords.mentions("wrong-result", text):
            raise BadInput("the report tells of no wrong result")
        return Symptom(kind="wrong-result")
    if not answer.quote.strip():
        return (
            known.but(kind="exception", complaint="")
            if known.raised and known.raised.message
            else _unquoted(known)
        )
    if not holds(text, answer.quote) or not (error := _error_in(answer.quote.strip())):
        raise BadInput("the quote is not a line of the report that has an exception's class and message")
    readings = (each.raised for each in (known, *read.leads.rivals) if each.raised)
    if not holds(known.complaint, error.message) and not any(
        holds(each.message, error.message) for each in readings
    ):
        raise BadInput("the report calls that error right or unrelated")
    return Symptom(kind="exception", raised=error)


def _unquoted(known: Symptom) -> Symptom:
    if known.kind not in ("exception", "none"):
        raise BadInput("the report tells of no error, or the quote is missing")
    return Symptom(kind="exception", names=known.names)


def _error_in(line: str) -> Raised | None:
    found = tracebacks.read_log(line).exceptions or [each for _, each in tracebacks.inline_exceptions(line)]
    return next((each for each in reversed(found) if each.message), None)
