"""A version on which to try the report."""

from dataclasses import dataclass

from torchbisect.investigation.events import Note
from torchbisect.investigation.points import Point


@dataclass(frozen=True)
class Start:
    point: Point
    as_reported: bool = True
    why: Note | None = None
    """Explains a version that the report does not name."""
    is_a_guess: bool = False
    """Most scripts fail somehow on some version, so here only a failure that the report describes counts."""
    is_blind: bool = False
    """Nothing suggests that the report is of this version's time, so it must describe the failure more closely."""
    then: tuple[Point, ...] = ()
    """What will be tried next if this one passes, and is worth fetching meanwhile."""
