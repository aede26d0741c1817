from torchbisect.judge.checks.matches import MatchesCheck
from torchbisect.judge.checks.measures import MeasuresCheck
from torchbisect.judge.guess import Guess
from torchbisect.judge.recognise import recognise


def first_judged(run, script="", match=None, metric=None, **guess):
    """What the first run comes to under `--match`, `--metric`, or else a reader's guess."""
    check = MatchesCheck(matches=match) if match else MeasuresCheck(measures=metric) if metric else None
    return recognise(check or Guess(script=script, **guess), script, run, 0)
