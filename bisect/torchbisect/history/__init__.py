"""A package's git history: where wheels lie in it, what its commits change, and which look guilty."""

from torchbisect.history.clues import Clues
from torchbisect.history.history import History, open_history
from torchbisect.history.line import Entry
from torchbisect.history.placing import Placement

__all__ = ["Clues", "Entry", "History", "Placement", "open_history"]
