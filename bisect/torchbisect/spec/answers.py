"""From a language model's answer to a spec that is granted nothing that the report itself could not have."""

import ast
import difflib
import re

from torchbisect.core.errors import BadInput
from torchbisect.core.values import Raised
from torchbisect.judge.check import holds
from torchbisect.judge.checks.prints import has_value
from torchbisect.profiles import Profiles
from torchbisect.pycode import modules, syntax
from torchbisect.pycode.header import split_header
from torchbisect.pycode.script import Script
from torchbisect.report import Repro, read_script
from torchbisect.report.model import Stated, Symptom
from torchbisect.report.prose import keywords
from torchbisect.report.script.observing import beside_reference, reference_in
from torchbisect.report.structure import tracebacks
from torchbisect.spec.language_model import Answer
from torchbisect.spec.model import Spec
from torchbisect.spec.subject import choose_subject

_LONGEST_SCRIPT = 16_000
# With these a script can fail by itself, or on the versions and in the modes that it picks.
_STAGING = frozenset(
    """exec eval __import__ ctypes signal subprocess faulthandler kill abort _exit throw
    __version__ git_version metadata environ getenv is_compiling is_dynamo_compiling""".split()  # noqa: SIM905
)


def spec_from(answer: Answer, read: Spec, model: str, profiles: Profiles) -> Spec:
    """`read` is what the rules made of the report. `BadInput` tells the model why its answer is not run."""
    repro, diff = _repro(answer.script, read, model, profiles)
    symptom = _symptom(answer, read, is_changed=bool(diff))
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
    # Models make up the names of packages, and anyone can publish under such a name.
    for name in code.modules:
        is_named = re.search(rf"(?:import|from) {re.escape(name)}\b", text) and not modules.is_local(name)
        if not is_named and name not in (*profiles.modules(), "numpy"):
            raise BadInput(f"the script imports {name[:40]}, which is no package that the report imports")
    mark = f"the language model {model} {'changed' if own.script else 'wrote'} the script"
    repro = read_script(f"# Not the reporter's own: {mark}.\n{script}", profiles)
    lines = (each.strip("\n").splitlines() for each in (own.script, script))
    diff = "\n".join(difflib.unified_diff(next(lines), next(lines), "report", "model", lineterm=""))
    return repro.but(edits=(mark, *repro.edits), variables=own.variables, requirements=own.requirements), diff


def _staging(code: Script, own: str) -> list[str]:
    used = {node.id for node in code.nodes if isinstance(node, ast.Name)}
    # A module's `eval()` is a method, and harmless.
    used |= {node.attr for node in code.nodes if isinstance(node, ast.Attribute)} - {"eval"}
    used |= {part for line in code.imports.values() for part in re.findall(r"\w+", line)}
    return sorted(used & _STAGING - set(re.findall(r"(?<![\w.])eval\b|\b(?!eval\b)\w+", own)))


def _symptom(answer: Answer, read: Spec, *, is_changed: bool) -> Symptom:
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
    if answer.failure == "wrong_output":
        values = (answer.quote.strip(), answer.right_output.strip())
        if is_changed:
            raise BadInput("a script that was changed cannot show the failure by what it prints")
        if values[0] == values[1] or not all(each and has_value(text, each) for each in values):
            raise BadInput("the wrong and the right output must both be copied from the report")
        return Symptom(
            kind="wrong-result", actual=(Stated(text=values[0]),), expected=(Stated(text=values[1]),)
        )
    if not answer.quote.strip():
        return (
            known.but(kind="exception", complaint="")
            if known.raised and known.raised.message
            else _unquoted(known)
        )
    if not holds(text, answer.quote) or not (error := _error_in(answer.quote.strip())):
        raise BadInput("the quote is not a line of the report that has an exception's class and message")
    return Symptom(kind="exception", raised=error)


def _unquoted(known: Symptom) -> Symptom:
    if known.kind not in ("exception", "none"):
        raise BadInput("the report tells of no error, or the quote is missing")
    return Symptom(kind="exception", names=known.names)


def _error_in(line: str) -> Raised | None:
    found = tracebacks.read_log(line).exceptions or [each for _, each in tracebacks.inline_exceptions(line)]
    return next((each for each in reversed(found) if each.message), None)
