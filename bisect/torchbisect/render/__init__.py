"""A `Verdict` as one line, as Markdown and for a terminal. Nothing here knows how it was found."""

from torchbisect.render.comment import markdown
from torchbisect.render.console import progress_display, terminal
from torchbisect.render.summary import headline
from torchbisect.render.text import plain

__all__ = ["headline", "markdown", "plain", "progress_display", "terminal"]
