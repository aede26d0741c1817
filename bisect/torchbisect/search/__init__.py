"""Where on a line of points does a failure begin or end? No I/O: results in, advice out."""

from torchbisect.search.advice import advise, outward
from torchbisect.search.model import Advice, Ask, Boundary, Line, NoBoundary, Observation
from torchbisect.search.priors import priors_from_scores
from torchbisect.search.rates import passes_needed

__all__ = [
    "Advice",
    "Ask",
    "Boundary",
    "Line",
    "NoBoundary",
    "Observation",
    "advise",
    "outward",
    "passes_needed",
    "priors_from_scores",
]
