"""The job log. Nothing reaches it except through here, so no text can command the runner."""

import sys

from torchbisect.core.masking import mask
from torchbisect.render import plain


def say(text: str) -> None:
    print(plain(mask(text)), file=sys.stderr, flush=True)


def warn(text: str) -> None:
    _annotate("warning", text)


def error(text: str) -> None:
    _annotate("error", text)


def _annotate(level: str, text: str) -> None:
    message = " ".join(plain(mask(text)).split()).replace("%", "%25")
    print(f"::{level}::{message}", file=sys.stderr, flush=True)
