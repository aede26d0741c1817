"""The notes that the bot adds to the engine's. Their codes are listed in docs/reference.md."""

from collections.abc import Mapping

from torchbisect.verdict import Verdict

Notes = Mapping[str, str]
"""The code of each sentence."""


def with_notes(verdict: Verdict, notes: Notes) -> Verdict:
    """They come first, as a comment shows only so many."""
    codes = {**notes, **dict(zip(verdict.notes, verdict.note_codes, strict=True))}
    return verdict.but(notes=tuple(codes), note_codes=tuple(codes.values()))
