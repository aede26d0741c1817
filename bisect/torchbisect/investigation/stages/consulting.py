"""A few rounds with a language model, each of which tells it how the last runs went."""

from collections.abc import Callable, Iterator, Sequence

from torchbisect.core.errors import BadInput, Unavailable
from torchbisect.investigation.events import Doing, Emit, Probed, note
from torchbisect.investigation.stages.hypotheses import Request
from torchbisect.profiles import Profiles
from torchbisect.spec import Spec
from torchbisect.spec.answers import spec_from
from torchbisect.spec.language_model import ROUNDS

_OUTPUT = 1_500


def model_specs(request: Request, last_runs: Callable[[], Sequence[Probed]], emit: Emit) -> Iterator[Spec]:
    """The next is asked for only once the one before has been run. A spec that a person wrote is left alone."""
    model, read = request.model, request.spec
    if not model or not read.leads.text or read.check or read.cmd or read.test or read.project:
        return
    profiles, account, answers = Profiles(request.options.profile), _account(read, last_runs()), []
    try:
        for _ in range(ROUNDS):
            emit(Doing(note("asking-model", model=model.name)))
            answer = model.ask(read.leads.text, account)
            if answer and (answer.failure == "none" or answer in answers):
                break
            if not answer:
                account += "\n\nYour last answer was cut off, or was not JSON with these keys."
                continue
            answers.append(answer)
            try:
                spec = spec_from(answer, read, model.name, profiles)
            except BadInput as problem:
                account = f"Your last answer was not run: {problem}. It was:\n{answer.model_dump_json()}"
                continue
            yield spec
            account = _account(spec, last_runs())
    except Unavailable as error:
        emit(note("model-unavailable", model=model.name, why=str(error)))
    else:
        emit(note("model-did-not-help", model=model.name, tokens=model.tokens))


def _account(spec: Spec, runs: Sequence[Probed]) -> str:
    if not spec.repro.script:
        return "No complete script was found in the report."
    lines = [f"This script was tried, and did not show the report's failure:\n{spec.repro.script}"]
    latest = {
        each.tested.trial.candidate: each
        for each in runs
        if each.tested.trial.experiment.repro.script == spec.repro.script
    }
    for candidate, probe in list(latest.items())[:2]:
        run, source = probe.tested.run, candidate.sources[0]
        lines.append(f"On {source.package} {source.version}, {probe.judgement.reason or 'it passed'}.")
        lines += [
            f"{name}:\n{text[-_OUTPUT:]}"
            for name, text in (("stdout", run.stdout), ("stderr", run.stderr))
            if text
        ]
    return "\n".join([*lines, *["It could not be run here, on a CPU."] * (not latest)])
