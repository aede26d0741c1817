"""A version that fails at the script's same line in other words. Traced runs tell a rewording from another fault."""

import re
from collections.abc import Sequence

from torchbisect.core.probe import SCRIPT, Run
from torchbisect.core.values import Raised
from torchbisect.investigation.environments import Environments
from torchbisect.investigation.events import Emit, note
from torchbisect.investigation.points import Point
from torchbisect.investigation.runs import Runs
from torchbisect.judge.checks.raises import Raises
from torchbisect.judge.exceptions import script_lines, summary
from torchbisect.judge.judgement import Judgement
from torchbisect.judge.messages import words
from torchbisect.judge.wording import unwrapped
from torchbisect.pycode.functions.origin import is_reworded, origin_of

SOME_WORDS = 0.25
# A compiler quotes the line that it was reading, which no frame of the traceback has.
_QUOTED_LINE = re.compile(rf'File "(?:[^"\n]*/)?{re.escape(SCRIPT)}", line (\d+)')


class Reworded(Raises):
    """The reproduced failure, with the other words that versions were shown to have for it."""

    wordings: tuple[Raises, ...] = ()

    def compare(self, runs: Sequence[Run]) -> Judgement:
        first = super().compare(runs)
        others = (each.compare(runs) for each in self.wordings if first.code == "other-failure")
        return next((each for each in others if each.result == "bad"), first)


def accept_rewording(
    bad: Point, other: Point, views: Sequence[Runs], environments: Environments, emit: Emit
) -> bool:
    """Whether `other`, which was a skip, now counts as failing in each of `views`, which share their runs."""
    runs = views[0]
    signature, failure = runs.signature, runs.failure(bad)
    if not isinstance(signature, Raises) or not failure or runs.state(other) != "skip":
        return False
    ours, theirs = failure.run.raised, runs.samples(runs.chosen(other))[-1:]
    if not theirs or theirs[0].judgement.code != "other-failure":
        return False
    chain = theirs[0].run.raised
    if not (ours and chain and _at_one_line(ours[0], chain[0])):
        return False
    roots = unwrapped(ours)[-1], unwrapped(chain)[-1]
    facts = {"name": other.name, "message": summary(roots[1]), "bad": bad.name, "first": summary(roots[0])}
    # A check that a person wrote is obeyed to the letter.
    where = None if signature.obeys else _shared_origin((bad, other), roots, runs, environments)
    if not where:
        emit(note("fails-differently", **facts))
        return False
    known = signature.wordings if isinstance(signature, Reworded) else ()
    wording = Raises.of(chain).but(script=signature.script, test=signature.test)
    for view in views:
        view.adopt(Reworded(**dict(signature) | {"wordings": (*known, wording)}))
    emit(note("reworded", function=where, **facts))
    return runs.state(other) == "bad"


def _at_one_line(one: Raised, other: Raised) -> bool:
    lines = script_lines(one.frames)
    quoted = [_QUOTED_LINE.findall(each.message)[-1:] for each in (one, other)]
    return bool(lines) and lines == script_lines(other.frames) and (quoted[0] == quoted[1] or not all(quoted))


def _shared_origin(
    points: Sequence[Point], errors: Sequence[Raised], runs: Runs, environments: Environments
) -> str | None:
    """The function in which the one message took the place of the other."""
    shared = max(_words_kept(*errors), _words_kept(*errors[::-1]))
    if errors[0].type != errors[1].type or shared < SOME_WORDS or any(each.commit for each in points):
        return None
    origins, codes = [], []
    for point, error in zip(points, errors, strict=True):
        codes.append(code := environments.code(point.package, runs.chosen(point)))
        if not (trace := runs.trace(point)) or not (origin := origin_of(error.message, trace, code)):
            return None
        origins.append(origin)
    return origins[0].symbol.name if is_reworded(origins[0], origins[1], (codes[0], codes[1])) else None


def _words_kept(one: Raised, other: Raised) -> float:
    """New words for a fault still name what it is about, if only in the details under the message."""
    ours, text = words(one.message), _QUOTED_LINE.split(other.message)[0].lower()
    return len(ours & set(re.findall(r"\w+", text))) / max(len(ours), 1)
